muster_reimage_head: "{{ muster_plan.head }}"
# With those that have dropped out of the run, which are taken to be off.
muster_reimage_nodes: "{{ ansible_play_hosts_all | select('in', muster_plan.imaged) | list }}"
muster_reimage_inventory_images: "{{ muster_reimage_nodes | map('extract', muster_plan.machines, 'image') | unique }}"
muster_reimage_variables:
  muster_to_image: "{{ muster_to_image | default(none) }}"
  muster_retry_rejected: "{{ muster_retry_rejected | default(none) }}"
  muster_rollout_limit: "{{ muster_rollout_limit | default(none) }}"
  muster_rollout_failures: "{{ muster_rollout_failures | default(none) }}"
  muster_rollout_patience: "{{ muster_rollout_patience | default(none) }}"
muster_reimage_order: "{{ muster_reimage_turn.wave[inventory_hostname] }}"
