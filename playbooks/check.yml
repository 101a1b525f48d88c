# With localhost in it, this play runs even if the inventory is empty; with all, even under --limit.
- name: Check the inventory
  hosts: all:localhost
  gather_facts: false
  any_errors_fatal: true
  tags: always
  tasks:
    - name: Look for mistakes, and work out the plan  # noqa: run-once[task]
      muster_check:
      run_once: true
      register: muster_plan
