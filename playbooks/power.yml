# `muster power` runs this. The head has the BMCs' passwords, so the inventory's vault may stay shut.
- name: Switch the power
  hosts: all
  gather_facts: false
  become: true
  tasks:
    - name: Make sure that the nodes are named, and are compute nodes  # noqa: run-once[task]
      ansible.builtin.assert:
        that: ansible_limit is defined and strays | length == 0
        fail_msg: "{{ strays | join('; ') or 'Name the nodes, with --limit.' }}"
        quiet: true
      vars:
        strays: "{{ ansible_play_hosts | muster_strays(ansible_limit | default(''), groups) }}"
      run_once: true

    - name: Switch them
      ansible.builtin.import_role:
        name: muster_power
        tasks_from: switch

    - name: Hand over each node's outcome
      ansible.builtin.set_stats:
        data:
          outcomes: ["{{ outcome }}"]
      vars: &outcome
        outcome: "{{ muster_power_rebooted.outcome | default(muster_power_switched.outcomes[inventory_hostname]) }}"

    - name: Fail where that did not work
      ansible.builtin.fail:
        msg: "{{ outcome.error }}"
      vars: *outcome
      when: outcome.error is not none and muster_power_strict | default(true)
