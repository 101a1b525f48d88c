argument_specs:
  main:
    short_description: Tell the head what the inventory says of each machine, for nodes to ask at boot
    options:
      muster_ledger_disks:
        description: What `muster-disk status` said on machines, by name. Their images are recorded.
        type: dict
