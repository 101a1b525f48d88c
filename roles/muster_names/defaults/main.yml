muster_names_addresses: "{{ muster_plan.addresses }}"
