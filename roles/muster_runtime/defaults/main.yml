muster_runtime_head: "{{ 'head' in group_names }}"
muster_runtime_packages: "{{ muster_head_packages | default([]) if muster_runtime_head else [] }}"
