- name: Run the nanny
  muster_service:
    name: muster-nanny
    files:
      /etc/muster/nanny.json: "{{ muster_nanny_settings | to_nice_json }}"
      /etc/systemd/system/muster-nanny.service: "{{ lookup('ansible.builtin.file', 'muster-nanny.service') }}"
    watch:
      - /opt/muster/installed.json
      - /var/lib/muster/identity/node/cert.pem
