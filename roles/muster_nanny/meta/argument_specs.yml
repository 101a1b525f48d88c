argument_specs:
  main:
    short_description: Run the node daemon under systemd, in such a way that tasks outlive it
    options:
      muster_nanny_settings:
        description: The contents of /etc/muster/nanny.json. docs/settings.md lists the keys.
        type: dict
