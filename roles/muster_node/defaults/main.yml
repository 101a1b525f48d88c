muster_node_needs: "{{ muster_triage.needs[inventory_hostname] }}"
