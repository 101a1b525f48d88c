muster_extras_roles: "{{ muster_plan.node_roles[inventory_hostname] | default([]) }}"
