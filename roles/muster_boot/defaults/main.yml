muster_boot_serves: >-
  {{ muster_plan.imaged | length > 0 or muster_plan.uplink is not none or muster_discover | default(false) | bool }}
