- name: Switch the nodes through their BMCs  # noqa: run-once[task]
  muster_power:
    nodes: "{{ muster_power_nodes }}"
    state: "{{ muster_power_state }}"
    network_boot: "{{ muster_power_network_boot }}"
    force: "{{ muster_power_force }}"
  delegate_to: "{{ groups.head[0] }}"
  run_once: true
  register: muster_power_switched

- name: Do without a BMC what SSH can
  muster_reboot:
    state: "{{ muster_power_state }}"
    network_boot: "{{ muster_power_network_boot }}"
    mac: "{{ muster_mac | muster_read_as('muster_mac') if muster_mac is defined else omit }}"
  register: muster_power_rebooted
  when: muster_power_switched.outcomes[inventory_hostname].over_ssh | default(false)

- name: Say what is left to do by hand
  ansible.builtin.debug:
    msg: "{{ inventory_hostname }} has no BMC: {{ muster_power_rebooted.by_hand }}."
  when: muster_power_rebooted.by_hand | default('') | length > 0

- name: Let the nodes take work when they are back  # noqa: run-once[task]
  muster_power:
    nodes: "{{ muster_power_nodes }}"
    state: released
  delegate_to: "{{ groups.head[0] }}"
  run_once: true
  when: muster_power_state != 'status' and not muster_power_force | bool
