- name: Set up the node's dispatcher
  ansible.builtin.include_role:
    name: "{{ 'muster_slurm' if 'slurm' in group_names else 'muster_ssh_access' }}"
  when: "'slurm' in group_names or (muster_plan.makes_ssh_key and not ansible_check_mode)"

- name: Apply the site's own roles
  ansible.builtin.include_tasks: own.yml
  when: muster_extras_roles | length > 0
