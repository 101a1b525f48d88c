- name: Run the smoke jobs  # noqa: run-once[task]
  muster_smoke:
    nodes: "{{ ansible_play_hosts }}"
    files: "{{ [muster_smoke_folder] | muster_smoke_files }}"
    timeout: "{{ muster_smoke_seconds }}"
    subject: "{{ muster_smoke_subject }}"
  delegate_to: "{{ muster_smoke_head }}"
  run_once: true
  when: not ansible_check_mode
