argument_specs:
  main:
    short_description: Put a dead head's state on a machine that has Debian and sshd
    options:
      muster_restore_from:
        description: On the controller, the folder that holds the backups, or one of them.
        type: str
        required: true
