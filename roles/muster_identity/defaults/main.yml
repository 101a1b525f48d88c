muster_identity_head: "{{ muster_plan.head }}"
muster_identity_address: "{{ muster_plan.addresses[inventory_hostname] }}"
muster_identity_imaged: "{{ muster_plan.machines[inventory_hostname].boot != 'adopted' }}"
