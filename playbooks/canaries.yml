# Puts the canaries in the group muster_canaries. Nodes that do not answer drop out of the run here.
- name: Choose the canaries
  hosts: compute
  gather_facts: false
  tasks:
    - name: Ask the head which nodes are free  # noqa: run-once[task]
      muster_nodes:
      delegate_to: "{{ muster_plan.head }}"
      become: true
      ignore_unreachable: true
      run_once: true
      register: muster_known
      when: not ansible_check_mode  # there may be no head yet

    - name: Go no further without the head  # noqa: run-once[task]
      ansible.builtin.fail:
        msg: The head {{ muster_plan.head }} cannot be reached, so the nodes are untouched.
      run_once: true
      when: muster_known is unreachable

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
