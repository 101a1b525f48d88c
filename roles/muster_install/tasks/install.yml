- name: Get the head ready for these machines  # noqa: run-once[task]
  delegate_to: "{{ muster_plan.head }}"
  run_once: true
  block:
    - name: Take the lock
      muster_rollout:
        step: lock
        command: install
        nodes: "{{ muster_install_selected.due }}"

    - name: Build the images that are missing, and put them on the head
      muster_images:
        wanted: "{{ muster_install_image_names | unique }}"
      register: muster_install_images

    - name: Do what site.yml would have done
      when: muster_install_is_named
      block:
        - name: Give the head their names, and serve them the time
          ansible.builtin.import_role:
            name: muster_configure

        - name: Let their nannies connect
          ansible.builtin.import_role:
            name: muster_head

        - name: Answer their requests to boot
          ansible.builtin.import_role:
            name: muster_boot

        - name: Store how to reach their BMCs
          ansible.builtin.import_role:
            name: muster_power

        - name: Trust the host keys that they will make
          ansible.builtin.import_role:
            name: muster_ca
            tasks_from: trust

- name: Work out what would be written  # noqa: run-once[task]
  muster_install:
    step: propose
    images: >-
      {{ dict(muster_install_selected.due | zip(muster_install_image_names | map('extract', muster_install_images.ids))) }}
    machines: "{{ muster_plan.machines }}"
    retry_rejected: "{{ muster_install_retries_rejected }}"
    options: "{{ muster_install_options }}"
  delegate_to: "{{ muster_plan.head }}"
  run_once: true
  register: muster_install_proposal

- name: Show it  # noqa: run-once[task]
  ansible.builtin.debug:
    msg: "{{ muster_install_proposal.text }}"
  run_once: true
  when: muster_install_proposal.images | length > 0

- name: Have it confirmed  # noqa: run-once[task]
  muster_confirm:
    question: "{{ muster_install_proposal.question }}"
    given: "{{ muster_yes | default(false) | muster_read_as('muster_yes') or not muster_install_proposal.images }}"
  run_once: true
  register: muster_install_answer

- name: Install them, a wave at a time
  when: muster_install_answer.confirmed
  block:
    - name: Start with all of them waiting  # noqa: run-once[task]
      ansible.builtin.set_fact:
        muster_install_waiting: "{{ muster_install_proposal.images }}"
        muster_install_failures: "{{ muster_install_proposal.failures }}"
      run_once: true

    - name: Install the first wave
      ansible.builtin.include_tasks: wave.yml
      when: muster_install_waiting | length > 0

- name: Give up the lock  # noqa: run-once[task]
  muster_rollout:
    step: withdraw
  delegate_to: "{{ muster_plan.head }}"
  run_once: true
  when: not ansible_check_mode

- name: Leave the nodes as they are  # noqa: run-once[task]
  ansible.builtin.debug:
    msg: No node was installed. To go on, answer yes at a terminal, or use --yes (-e muster_yes=true).
  run_once: true
  failed_when: muster_install_is_named
  when: not (muster_install_answer.confirmed or ansible_check_mode)

- name: Report
  when: muster_install_answer.confirmed
  block:
    # site.yml writes it at its end. A failure here must not hide the installs' result.
    - name: Write the manual  # noqa: run-once[task] ignore-errors
      ansible.builtin.import_role:
        name: muster_manual
      delegate_to: "{{ muster_plan.head }}"
      run_once: true
      ignore_errors: true
      when: muster_install_is_named

    - name: Say what has gone wrong
      ansible.builtin.fail:
        msg: "{{ inventory_hostname }}: {{ muster_install_failures[inventory_hostname] }}"
      when: inventory_hostname in muster_install_failures
