muster_registered_head: "{{ muster_plan.head }}"
muster_registered_timeout: "{{ muster_register_timeout | default('1m') | muster_read_as('muster_register_timeout') }}"
