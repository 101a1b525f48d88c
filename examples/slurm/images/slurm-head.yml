# With Slurm in its image, a machine needs no mirror after each new one.
parent: head
packages:
  - munge
  - slurm-client
  - slurmctld
