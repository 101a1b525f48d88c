argument_specs:
  main:
    short_description: Give the head a key for the ssh dispatcher
    options:
      muster_ssh_key_path:
        description: The private key, which never leaves the head.
        type: path
      muster_ssh_key_known_hosts:
        description: The list of the machines' host keys.
        type: path
