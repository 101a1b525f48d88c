muster_head_settings: "{{ muster_plan.head_settings }}"
