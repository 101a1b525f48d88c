argument_specs:
  main:
    short_description: Tell the head what the inventory says of each machine, for nodes to ask at boot
    options: {}
