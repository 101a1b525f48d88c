muster_ssh_key_path: "{{ muster_plan.head_settings.ssh_key }}"
muster_ssh_key_known_hosts: "{{ muster_plan.head_settings.ssh_known_hosts }}"
