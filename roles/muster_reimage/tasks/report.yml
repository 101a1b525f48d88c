- name: Give up the lock  # noqa: run-once[task]
  muster_rollout:
    step: finish
  delegate_to: "{{ muster_reimage_head }}"
  run_once: true
  register: muster_reimage_report

- name: Have the head wait for the nodes that are off  # noqa: run-once[task]
  muster_service:
    name: muster-catch-up
    files:
      /etc/systemd/system/muster-catch-up.service: "{{ lookup('ansible.builtin.file', 'muster-catch-up.service') }}"
    keep: true
  delegate_to: "{{ muster_reimage_head }}"
  run_once: true
  when: muster_reimage_report.behind

- name: Show the report  # noqa: run-once[task]
  ansible.builtin.debug:
    msg: "{{ muster_reimage_report.text }}"
  run_once: true
  when: muster_reimage_report.well and muster_reimage_report.text | length > 0
