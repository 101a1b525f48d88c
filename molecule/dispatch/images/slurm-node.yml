parent: base
packages:
  - munge
  - slurm-client
  - slurmd
files:
  /etc/systemd/system/slurmd.service.d/muster.conf: slurmd.conf
