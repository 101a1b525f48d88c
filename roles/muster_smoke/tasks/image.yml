- name: Run the smoke jobs on the drained nodes  # noqa: run-once[task]
  muster_proof:
    images: "{{ muster_smoke_images }}"
    canaries: "{{ muster_smoke_canaries | default(omit) }}"
    excused: "{{ muster_smoke_excused | default([]) }}"
    baseline: "{{ muster_smoke_baseline | default(false) }}"
    quick: "{{ [muster_smoke_folder] | muster_smoke_files }}"
    suite: "{{ muster_smoke_suite_folders | muster_smoke_files }}"
    timeout: "{{ muster_smoke_seconds }}"
    slowdown: "{{ muster_smoke_slowdown | default(2) | muster_read_as('muster_smoke_slowdown') }}"
  delegate_to: "{{ muster_smoke_head }}"
  become: true
  run_once: true
  register: muster_smoked  # noqa: var-naming[no-role-prefix]
  when: not ansible_check_mode
