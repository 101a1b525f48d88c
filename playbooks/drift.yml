# Fails if the live cluster differs from the inventory, and changes nothing. `muster drift` runs it.

- name: Look for drift
  hosts: head
  gather_facts: false
  become: true
  tasks:
    - name: Compare the cluster with the inventory
      muster_drift:
        outcome: "{{ drift_outcome | default(omit) }}"
