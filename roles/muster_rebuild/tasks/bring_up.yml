- name: Apply the head's roles and items
  ansible.builtin.include_role:
    name: muster_head_node
  vars:
    muster_items_may_wait: false  # noqa: var-naming[no-role-prefix]

- name: Wait for the nodes to reconnect, and run a smoke job
  muster_rebuild:
    step: check
    jobs: "{{ [muster_smoke_jobs | default(role_path ~ '/../muster_smoke/files/jobs')] | muster_smoke_files }}"
    register_time: "{{ muster_register_timeout | default('1m') | muster_read_as('muster_register_timeout') }}"
    smoke_time: "{{ muster_smoke_timeout | default('5m') | muster_read_as('muster_smoke_timeout') }}"
  register: muster_rebuild_checked
