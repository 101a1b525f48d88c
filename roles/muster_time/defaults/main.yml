muster_time_head: "{{ muster_plan.head_address }}"
muster_time_clients: "{{ muster_plan.addresses.values() | list }}"
muster_time_upstream: "{{ muster_time_servers | default([]) }}"
