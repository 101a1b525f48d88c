muster_rebuild_machine: "{{ muster_plan.machines[inventory_hostname] }}"
muster_rebuild_restores: "{{ muster_restore_from is defined and not muster_rebuild_optional }}"
muster_rebuild_items: "{{ muster_head_items | default([]) | muster_item_kinds(ansible_config_file | dirname) }}"
muster_rebuild_disk: "{{ muster_rebuild_survey.found.disk or {} }}"
muster_rebuild_image: "{{ muster_rebuild_images.ids.values() | first }}"
muster_rebuild_name: "{{ muster_rebuild_images.images[muster_rebuild_image].name }}"
muster_rebuild_order:
  image: "{{ muster_rebuild_image }}"
  size: "{{ muster_rebuild_images.images[muster_rebuild_image].size }}"
  url: file:///var/lib/muster/images/{{ muster_rebuild_image }}/root.squashfs
  diskless: false
  trial_time: "{{ muster_rebuild_machine.trial_time }}"
muster_rebuild_way_back: "{{ muster_rebuild_order | combine({'image': muster_rebuild_disk.current | default('', true)}) }}"
# The head reboots, so its own tasks must have ended.
muster_rebuild_drained: "{{ [inventory_hostname] if 'compute' in group_names and not muster_rebuild_restores else [] }}"
