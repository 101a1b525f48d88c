- name: Install Muster, where no image brings it
  ansible.builtin.include_role:
    name: muster_runtime
  when: "'runtime' in muster_node_needs"

- name: Give the node its identity, and then apply its description
  ansible.builtin.include_role:
    name: "{{ muster_node_step }}"
  loop: [muster_identity, muster_configure]
  loop_control:
    loop_var: muster_node_step
  when: "'description' in muster_node_needs"

- name: Add what is not in its description
  ansible.builtin.include_role:
    name: muster_extras
  when: "'extras' in muster_node_needs"
