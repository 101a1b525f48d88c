argument_specs:
  main:
    short_description: Make a machine's users, names, time, mounts and nanny what the inventory says
    description: For a node the role muster_ledger comes first, since it finds root's keys.
    options: {}
