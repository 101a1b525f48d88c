- name: Apply the machine's description
  muster_configure:
    root_keys: "{{ muster_ledger_result.root_keys | default([]) }}"
