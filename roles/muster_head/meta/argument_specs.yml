argument_specs:
  main:
    short_description: Run the head daemon under systemd
    options:
      muster_head_settings:
        description: The contents of /etc/muster/head.json. docs/settings.md lists the keys.
        type: dict
