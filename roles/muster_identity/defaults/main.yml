muster_identity_head: "{{ muster_plan.head }}"
