# Puts the canaries in the group muster_canaries. Nodes that do not answer drop out of the run here.
- name: Choose the canaries
  hosts: compute
  gather_facts: false
  tasks:
    # If the head does not answer, every node drops out with this one task.
    - name: Ask the head which nodes are free  # noqa: run-once[task]
      muster_nodes:
      delegate_to: "{{ muster_plan.head }}"
      become: true
      run_once: true
      register: muster_known
      when: not ansible_check_mode  # there may be no head yet

    - name: See which nodes answer
      ansible.builtin.raw: "true"
      changed_when: false
      check_mode: false

    - name: Name the canaries  # noqa: run-once[task]
      ansible.builtin.add_host:
        name: "{{ item }}"
        groups: muster_canaries
      loop: "{{ ansible_play_hosts | muster_canaries(declared, muster_known.nodes | default([]), muster_plan) }}"
      vars:
        declared: "{{ groups.canary | default([]) | select('in', ansible_play_hosts_all) | list }}"
      run_once: true
      any_errors_fatal: true
      changed_when: false
