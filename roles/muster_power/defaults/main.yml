muster_power_nodes: "{{ ansible_play_hosts }}"
muster_power_state: status
muster_power_network_boot: false
muster_power_force: "{{ muster_force | default(false) }}"
