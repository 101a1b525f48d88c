# These nodes are drained and idle. One that fails gets a turn of its own to go back, by these same steps.
- name: Measure the canaries on their old image
  when: muster_reimage_turn.baselines | length > 0
  block:
    - name: Run the jobs that measure speed
      ansible.builtin.include_role:
        name: muster_smoke
        tasks_from: image
        rolespec_validate: false
      vars:
        muster_smoke_images: "{{ muster_reimage_turn.baselines }}"
        muster_smoke_baseline: true

    - name: Start the trials  # noqa: run-once[task]
      muster_rollout:
        step: depart
      delegate_to: "{{ muster_reimage_head }}"
      run_once: true

- name: Reboot into the image, on trial
  muster_trial:
    step: reboot
    order: "{{ muster_reimage_order }}"

- name: Wait for the boot, and confirm its digest
  muster_trial:
    step: confirm
    order: "{{ muster_reimage_order }}"

- name: Deliver what is not in the image
  when: not ansible_facts.muster_trial.trouble
  any_errors_fatal: false
  ignore_unreachable: true  # the next steps notice, and must be reached
  block:
    - name: Apply the extras
      ansible.builtin.include_role:
        name: muster_extras
        rolespec_validate: false
  rescue:
    - name: Report that they failed
      muster_trial:
        step: fail
        trouble: "'{{ ansible_failed_task.name }}' failed: {{ ansible_failed_result.msg | default('see the log') }}"

- name: Tell the head how the nodes came up  # noqa: run-once[task]
  muster_rollout:
    step: booted
    nodes: "{{ muster_reimage_turn.wave | list }}"
  delegate_to: "{{ muster_reimage_head }}"
  run_once: true
  register: muster_reimage_booted

- name: Run the smoke jobs
  ansible.builtin.include_role:
    name: muster_smoke
    tasks_from: image
    rolespec_validate: false
  vars:
    muster_smoke_images: "{{ muster_reimage_booted.images }}"
    muster_smoke_canaries: "{{ muster_reimage_booted.canaries }}"
    muster_smoke_excused: "{{ muster_reimage_booted.excused }}"

- name: Commit the image
  muster_trial:
    step: commit
    order: "{{ muster_reimage_order }}"
  when: inventory_hostname in muster_reimage_booted.images and inventory_hostname not in muster_smoked.failures
