muster_install_is_named: "{{ not muster_install_optional | bool }}"
muster_install_options:
  fresh: "{{ muster_install_is_named and muster_fresh | default(false) | muster_read_as('muster_fresh') }}"
  wipe_disk: "{{ muster_wipe_disk | default([]) if muster_install_is_named else [] }}"
  wipe_state: "{{ muster_wipe_state | default([]) if muster_install_is_named else [] }}"
  since: "{{ muster_install_selected.time | default(0) }}"
muster_install_retries_rejected: "{{ muster_retry_rejected | default(false) | muster_read_as('muster_retry_rejected') }}"
# The canaries come first, since the gate gives its places to those that ask first.
muster_install_candidates: >-
  {{ (groups.canary | default([]) + ansible_play_hosts) | unique
     | select('in', ansible_play_hosts) | select('in', muster_plan.imaged) }}
muster_install_image_names: >-
  {{ [muster_to_image] * muster_install_selected.due | length if muster_to_image is defined
     else muster_install_selected.due | map('extract', muster_plan.machines, 'image') }}
