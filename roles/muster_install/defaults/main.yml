muster_install_optional: false
muster_install_seconds: "{{ muster_install_time | default('30m') | muster_read_as('muster_install_time') }}"
