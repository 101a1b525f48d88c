- name: Store the machines' descriptions
  muster_ledger:
    cluster: "{{ muster_plan.cluster }}"
    machines: "{{ muster_plan.machines }}"
  register: muster_ledger_result
