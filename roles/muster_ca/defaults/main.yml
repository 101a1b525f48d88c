muster_ca_known_hosts: "{{ 'known_hosts' | realpath }}"
