- name: Apply each role
  ansible.builtin.include_role:
    name: "{{ muster_extras_role }}"
  loop: "{{ muster_extras_roles }}"
  loop_control:
    loop_var: muster_extras_role

- name: Finish what the roles left for last
  ansible.builtin.meta: flush_handlers

# This lies on the root, and so is lost just when what the roles delivered is.
- name: Tell the nanny that they have run
  ansible.builtin.copy:
    dest: /etc/muster/delivered
    content: "{{ muster_extras_roles | join(' ') }}\n"
    mode: "0644"
