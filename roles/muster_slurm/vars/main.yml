muster_slurm_key: /var/lib/muster/munge/munge.key
muster_slurm_is_head: "{{ inventory_hostname == muster_slurm_head }}"
muster_slurm_is_node: "{{ inventory_hostname in muster_slurm_nodes | map(attribute='name') }}"
muster_slurm_daemons: >-
  {{ (['slurmctld'] if muster_slurm_is_head else []) + (['slurmd'] if muster_slurm_is_node else []) }}
