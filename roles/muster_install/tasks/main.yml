- name: Tell the head of new machines
  ansible.builtin.include_role:
    name: muster_ledger
  when: muster_install_is_named

- name: Ask which nodes need an install  # noqa: run-once[task]
  muster_install:
    step: select
    nodes: "{{ muster_install_candidates }}"
    options: "{{ muster_install_options }}"
  delegate_to: "{{ muster_plan.head }}"
  run_once: true
  register: muster_install_selected

- name: Say which do not  # noqa: run-once[task]
  ansible.builtin.debug:
    msg: "{{ muster_install_selected.remark }}"
  run_once: true
  when: muster_install_is_named and muster_install_selected.remark | default('') | length > 0

- name: Install the others
  ansible.builtin.include_tasks: install.yml
  when: inventory_hostname in muster_install_selected.due | default([])
