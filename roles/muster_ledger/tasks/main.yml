- name: Store the machines' descriptions  # noqa: run-once[task]
  muster_ledger:
    cluster: "{{ muster_plan.cluster }}"
    machines: "{{ muster_plan.machines }}"
    disks: "{{ muster_ledger_disks }}"
  delegate_to: "{{ muster_plan.head }}"
  run_once: true
  register: muster_ledger_result
