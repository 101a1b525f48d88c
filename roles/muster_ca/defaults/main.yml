muster_ca_known_hosts: "{{ ansible_config_file | dirname }}/known_hosts"
