- name: Wait for the nodes to register  # noqa: run-once[task]
  muster_nodes:
    expect: "{{ ansible_play_hosts }}"
    timeout: "{{ muster_registered_timeout }}"
  delegate_to: "{{ muster_registered_head }}"
  run_once: true
  register: muster_registered_nodes
  when: not ansible_check_mode

- name: Say why a node has not
  muster_absence:
    head_time: "{{ muster_registered_nodes.time }}"
  when: inventory_hostname in muster_registered_nodes.missing | default([])
