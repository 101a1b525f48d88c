# Makes a cluster of the inventory's machines, or brings it up to date. docs/cluster.md explains it.

- name: Check the inventory
  ansible.builtin.import_playbook: playbooks/check.yml

- name: Set up the head
  hosts: head
  gather_facts: false
  become: true
  any_errors_fatal: true
  roles:
    - muster_runtime
    - muster_users
    - muster_names
    - muster_time
    - muster_ca
    - muster_ledger
    - muster_uplink
    - muster_boot
    - role: muster_slurm
      when: muster_plan.slurm_nodes | length > 0
    - role: muster_ssh_key
      when: muster_plan.makes_ssh_key
    - muster_head

- name: Choose the canaries
  ansible.builtin.import_playbook: playbooks/canaries.yml

# Any failure here ends the run, with the other nodes untouched.
- name: Set up the canaries, and run a smoke job on each
  hosts: compute:&muster_canaries
  gather_facts: false
  become: true
  any_errors_fatal: true
  roles:
    - muster_runtime
    - muster_users
    - muster_names
    - muster_time
    - muster_identity
    - muster_nanny
    - role: muster_slurm
      when: "'slurm' in group_names"
    - muster_registered
    - muster_smoke
  post_tasks:
    - name: Note that this canary has passed
      ansible.builtin.set_fact:
        muster_passed: true

- name: Set up the other nodes
  hosts: compute:!muster_canaries
  gather_facts: false
  become: true
  pre_tasks:
    # any_errors_fatal does not end the run when a canary stops answering.
    - name: Go on only if every canary has passed  # noqa: run-once[task]
      ansible.builtin.assert:
        that: groups.muster_canaries | default([]) | length > 0 and unproven | length == 0
        fail_msg: The smoke job did not run on every canary, so the other nodes are untouched.
        quiet: true
      vars:
        unproven: "{{ groups.muster_canaries | map('extract', hostvars) | selectattr('muster_passed', 'undefined') }}"
      run_once: true
      tags: always
  roles:
    - muster_runtime
    - muster_users
    - muster_names
    - muster_time
    - muster_identity
    - muster_nanny
    - role: muster_slurm
      when: "'slurm' in group_names"

- name: Let the ssh dispatcher in
  # Ansible warns of a pattern that names a missing group.
  hosts: compute{{ ':ssh' if 'ssh' in groups else '' }}{{ ':!slurm' if 'slurm' in groups else '' }}
  gather_facts: false
  become: true
  roles:
    - role: muster_ssh_access
      when: muster_plan.makes_ssh_key and not ansible_check_mode

- name: Confirm that every node has registered
  hosts: compute
  gather_facts: false
  become: true
  roles:
    - muster_registered
