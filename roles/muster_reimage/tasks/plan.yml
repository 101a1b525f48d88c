- name: Build the images that are missing, and put them on the head  # noqa: run-once[task]
  muster_images:
    wanted: >-
      {{ [muster_to_image] if muster_to_image is defined
         else [] if muster_reimage_command == 'rollback' else muster_reimage_inventory_images }}
  delegate_to: "{{ muster_reimage_head }}"
  run_once: true
  register: muster_reimage_images

- name: Take the lock  # noqa: run-once[task]
  muster_rollout:
    step: lock
    command: "{{ muster_reimage_command }}"
    nodes: "{{ muster_reimage_nodes }}"
  delegate_to: "{{ muster_reimage_head }}"
  run_once: true

- name: Ask each node what it runs
  muster_trial:
    step: status

- name: Work out the plan  # noqa: run-once[task]
  muster_rollout:
    step: plan
    command: "{{ muster_reimage_command }}"
    nodes: "{{ ansible_play_hosts }}"
    request: >-
      {{ muster_plan | muster_request(
           muster_reimage_nodes, muster_reimage_images.ids, groups.canary | default([]), muster_reimage_variables) }}
  delegate_to: "{{ muster_reimage_head }}"
  run_once: true
  register: muster_reimage_plan

- name: Show the plan  # noqa: run-once[task]
  ansible.builtin.debug:
    msg: "{{ muster_reimage_plan.text | default('There is no plan until the head has been set up.') }}"
  run_once: true

- name: Stop here if there is nothing to do
  ansible.builtin.meta: end_play
  when: ansible_check_mode or not muster_reimage_plan.has_work

- name: Have it confirmed  # noqa: run-once[task]
  muster_confirm:
    question: This reboots {{ muster_reimage_plan.reboots }} of the nodes, each once its tasks are done.
    given: >-
      {{ muster_reimage_command == 'reimage' or not muster_reimage_plan.needs_leave
         or muster_yes | default(false) | muster_read_as('muster_yes') }}
  run_once: true
  register: muster_reimage_answer

- name: Leave the nodes as they are
  when: not muster_reimage_answer.confirmed
  block:
    - name: Give up the lock  # noqa: run-once[task]
      muster_rollout:
        step: withdraw
      delegate_to: "{{ muster_reimage_head }}"
      run_once: true

    - name: Say how to go on  # noqa: run-once[task]
      ansible.builtin.debug:
        msg: No node was changed. To go on, answer yes at a terminal, or use --yes (-e muster_yes=true).
      run_once: true
      failed_when: not muster_reimage_optional
