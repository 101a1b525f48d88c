# Sorts the nodes into the groups muster_canaries, muster_others and muster_absent.
# An imaged node that has nothing to change joins none. An adopted one that does not answer drops out here.
- name: Look at the head
  hosts: head:!compute
  gather_facts: false
  become: true
  tasks:
    - name: See which images its disk holds
      muster_survey:
      register: muster_survey

- name: Look at the nodes, and choose the canaries
  hosts: compute
  gather_facts: false
  become: true
  tasks:
    - name: See how each node stands
      muster_survey:
      register: muster_survey

    # If the head does not answer, every node drops out with this.
    - name: Tell the head which images the nodes' disks hold
      ansible.builtin.import_role:
        name: muster_ledger
        rolespec_validate: false  # it would gather all the disks once for each node
      vars:
        muster_ledger_disks: "{{ hostvars | muster_disks([muster_plan.head] + ansible_play_hosts) }}"

    - name: Ask the head which nodes are free  # noqa: run-once[task]
      muster_nodes:
      delegate_to: "{{ muster_plan.head }}"
      run_once: true
      register: muster_known
      when: not ansible_check_mode  # there may be no head yet

    - name: Work out what each node needs  # noqa: run-once[task]
      muster_triage:
        known: "{{ muster_known.nodes | default([]) }}"
        ledger: "{{ muster_ledger_result }}"
      run_once: true
      any_errors_fatal: true
      register: muster_triage

    - name: Sort the nodes  # noqa: run-once[task]
      ansible.builtin.add_host:
        name: "{{ item.key }}"
        groups: "{{ item.value }}"
      loop: "{{ muster_triage.groups | dict2items }}"
      loop_control:
        label: "{{ item.key }}: {{ item.value }}"
      run_once: true
      changed_when: false
