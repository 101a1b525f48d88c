- name: Ask the gate who goes next  # noqa: run-once[task]
  muster_install:
    step: admit
    images: "{{ muster_install_waiting }}"
    retry_rejected: "{{ muster_install_retries_rejected and muster_install_turn is undefined }}"
    options: "{{ muster_install_options }}"
  delegate_to: "{{ muster_plan.head }}"
  run_once: true
  register: muster_install_turn

- name: Drain the nodes, and wait for their tasks to end  # noqa: run-once[task]
  muster_drain:
    nodes: "{{ muster_install_turn.wave | list }}"
    reason: being installed
    wait: 60
  delegate_to: "{{ muster_plan.head }}"
  run_once: true
  register: muster_install_drained
  until: muster_install_drained.busy | default([]) | length == 0
  retries: 100000  # tasks may run for weeks
  delay: 0

- name: Look for tasks on the nodes that the head cannot hear
  muster_trial:
    step: look
  register: muster_install_unheard
  when: inventory_hostname in muster_install_drained.silent | default([])

- name: Cut no power under those tasks
  ansible.builtin.fail:
    msg: Tasks run on {{ inventory_hostname }}, but its nanny is not connected. Wait for them, or switch it off, and try again.
  any_errors_fatal: true
  when: muster_install_unheard.runs_tasks | default(false)

- name: Arm nothing if another run has taken over meanwhile  # noqa: run-once[task]
  muster_rollout:
    step: insist
  delegate_to: "{{ muster_plan.head }}"
  run_once: true

- name: Arm them  # noqa: run-once[task]
  muster_install:
    step: arm
    nodes: "{{ muster_install_turn.wave | list }}"
    seconds: "{{ muster_install_seconds }}"
    options: "{{ muster_install_options }}"
  delegate_to: "{{ muster_plan.head }}"
  run_once: true
  register: muster_install_arming

- name: Have those that are running write out their files
  ansible.builtin.raw: timeout 120 sync
  changed_when: false
  failed_when: false
  ignore_unreachable: true
  when: inventory_hostname in muster_install_arming.running

- name: Boot them from the network
  ansible.builtin.import_role:
    name: muster_power
    tasks_from: switch
  vars:
    muster_power_nodes: "{{ muster_install_arming.armed }}"
    muster_power_state: cycle
    muster_power_network_boot: true
    muster_power_force: true  # they are drained, and idle or out of reach

- name: Start again those of an earlier run that have lost their power  # noqa: run-once[task]
  muster_power:
    nodes: "{{ followed }}"
    state: "on"
    network_boot: true
  vars:
    followed: "{{ muster_install_turn.wave | reject('in', muster_install_arming.armed) }}"
  delegate_to: "{{ muster_plan.head }}"
  run_once: true
  when: followed | length > 0

- name: Follow the installs, until the nodes register  # noqa: run-once[task]
  muster_install:
    step: watch
    nodes: "{{ muster_install_turn.wave | list }}"
    failures: "{{ muster_power_switched.errors }}"
    options: "{{ muster_install_options }}"
  delegate_to: "{{ muster_plan.head }}"
  run_once: true
  register: muster_install_watched
  until: muster_install_watched.under_way | default([]) | length == 0
  retries: 100000  # the head keeps the time
  delay: 0

- name: Add what is not in their descriptions
  ansible.builtin.include_role:
    name: muster_extras
  when: inventory_hostname in muster_install_watched.registered

- name: Run the smoke jobs
  ansible.builtin.import_role:
    name: muster_smoke
    tasks_from: image
  vars:
    muster_smoke_images: >-
      {{ muster_install_turn.wave | dict2items | selectattr('key', 'in', muster_install_watched.registered)
         | selectattr('key', 'in', ansible_play_hosts) | items2dict }}

- name: Lift no drain if another run has taken over meanwhile  # noqa: run-once[task]
  muster_rollout:
    step: insist
  delegate_to: "{{ muster_plan.head }}"
  run_once: true

- name: Let the nodes that have passed take work  # noqa: run-once[task]
  muster_install:
    step: conclude
    images: "{{ muster_install_turn.wave }}"
    nodes: "{{ muster_install_watched.registered | select('in', ansible_play_hosts) }}"
    failures: "{{ muster_install_watched.failures | combine(muster_smoked.failures) }}"
    options: "{{ muster_install_options }}"
  delegate_to: "{{ muster_plan.head }}"
  run_once: true
  register: muster_install_concluded

# After a wave in which no node has passed, the next would fare no better.
- name: Keep the score  # noqa: run-once[task]
  ansible.builtin.set_fact:
    muster_install_waiting: "{{ muster_install_turn.waiting if muster_install_concluded.passed else {} }}"
    muster_install_failures: >-
      {{ muster_install_failures | combine(
           muster_install_concluded.failures, {} if muster_install_concluded.passed else muster_install_turn.left_out) }}
  run_once: true

- name: Install the next wave
  ansible.builtin.include_tasks: wave.yml
  when: muster_install_waiting | length > 0
