argument_specs:
  main:
    short_description: Run munge, with slurmctld on the head and slurmd on Slurm's nodes
    description: The head comes first, since it makes the munge key.
    options:
      muster_slurm_cluster:
        description: The cluster's name.
      muster_slurm_head:
        description: The head's name in the inventory.
      muster_slurm_head_address:
        description: The head's address.
      muster_slurm_nodes:
        description: Each node's name, address, cpus, megabytes and gpus.
        type: list
        elements: dict
      muster_slurm_spool:
        description: The shared folder in which tasks are staged.
        type: path
