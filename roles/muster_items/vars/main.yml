muster_items_all: "{{ muster_head_items | default([]) | muster_item_kinds(ansible_config_file | dirname) }}"
