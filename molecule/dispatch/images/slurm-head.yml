# The lab cannot reach Debian's mirrors, so what the role would install is here already.
parent: head
packages:
  - munge
  - slurm-client
  - slurmctld
