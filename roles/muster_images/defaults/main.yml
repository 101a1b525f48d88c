muster_images_wanted: "{{ muster_plan.imaged | map('extract', muster_plan.machines, 'image') | unique }}"
