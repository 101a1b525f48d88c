muster_nanny_settings: "{{ muster_plan.nanny_settings[inventory_hostname] }}"
