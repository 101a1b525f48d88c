# The nodes' part of site.yml. The pattern !all stands for no host, where a group was not made.

- name: Look at the nodes, and choose the canaries
  ansible.builtin.import_playbook: canaries.yml

# Any failure here ends the run, with the other nodes untouched.
- name: Set up the canaries, and run a smoke job on each
  hosts: "{{ groups.muster_canaries | default('!all') }}"
  gather_facts: false
  become: true
  any_errors_fatal: true
  pre_tasks:
    - name: Bring the canary up to date
      ansible.builtin.include_role:
        name: muster_node
      when: muster_triage.needs[inventory_hostname] | length > 0
  roles:
    - muster_registered
    - muster_smoke
  post_tasks:
    - name: Note that this canary has passed
      ansible.builtin.set_fact:
        muster_passed: true

- name: Let the change past the canaries
  hosts: compute
  gather_facts: false
  become: true
  any_errors_fatal: true
  tasks:
    # any_errors_fatal does not end the run when a canary stops answering.
    - name: Go on only if every canary has passed  # noqa: run-once[task]
      ansible.builtin.assert:
        that: unproven | length == 0
        fail_msg: The smoke job did not run on every canary, so the other nodes are untouched.
        quiet: true
      vars:
        canaries: "{{ groups.muster_canaries | default([]) | map('extract', hostvars) }}"
        unproven: "{{ canaries | selectattr('muster_passed', 'undefined') }}"
      run_once: true
      tags: always

    - name: Let nodes take it from the head when they boot  # noqa: run-once[task]
      muster_release:
        nodes: "{{ ansible_play_hosts }}"
      delegate_to: "{{ muster_plan.head }}"
      run_once: true
      when: "'muster_canaries' in groups"

- name: Set up the other nodes
  hosts: "{{ groups.muster_others | default('!all') }}"
  gather_facts: false
  become: true
  roles:
    - muster_node

- name: Let the ssh dispatcher in to the machines that have no nanny
  hosts: "{{ 'ssh' if 'ssh' in groups else '!all' }}"
  gather_facts: false
  become: true
  roles:
    - role: muster_ssh_access
      when: muster_plan.makes_ssh_key and not ansible_check_mode

- name: Confirm that every node has registered
  hosts: compute{{ ':!muster_absent' if 'muster_absent' in groups else '' }}
  gather_facts: false
  become: true
  roles:
    - muster_registered
