argument_specs:
  main:
    short_description: Let every machine find the others by name, with no DNS
    options:
      muster_names_addresses:
        description: Each machine's address, by name.
        type: dict
