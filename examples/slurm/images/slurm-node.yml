parent: base  # or compute, for GROMACS and Open MPI
packages:
  - munge
  - slurm-client
  - slurmd
files:
  /etc/systemd/system/slurmd.service.d/muster.conf: slurmd.conf
