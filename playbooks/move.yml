# What reimage.yml, rollout.yml and rollback.yml share. docs/rollouts.md explains it.

- name: Move nodes to their images
  hosts: compute
  gather_facts: false
  become: true
  any_errors_fatal: true
  pre_tasks:
    - name: Leave out the nodes that keep their own system
      ansible.builtin.meta: end_host
      when: inventory_hostname not in muster_plan.imaged
  roles:
    - muster_reimage

- name: Report
  hosts: compute
  gather_facts: false
  become: true
  any_errors_fatal: true
  tasks:
    - name: Go on only with a run that was confirmed
      ansible.builtin.meta: end_host
      when: not muster_reimage_answer.confirmed | default(false)

    - name: End the run
      ansible.builtin.import_role:
        name: muster_reimage
        tasks_from: report

    # It is written after a failure too, and a failure of its own must not hide the run's result.
    - name: Write the manual  # noqa: run-once[task] ignore-errors
      ansible.builtin.import_role:
        name: muster_manual
      delegate_to: "{{ muster_plan.head }}"
      run_once: true
      ignore_errors: true

    # Ansible goes on to the next play if any node had dropped out before this one.
    - name: Keep the head from following a run that failed  # noqa: run-once[task]
      ansible.builtin.set_fact:
        muster_rollout_halted: true
      delegate_to: "{{ muster_plan.head }}"
      delegate_facts: true
      run_once: true
      when: not muster_reimage_report.well

    - name: Stop unless all went well  # noqa: run-once[task]
      ansible.builtin.fail:
        msg: "{{ muster_reimage_report.text }}"
      run_once: true
      when: not muster_reimage_report.well
