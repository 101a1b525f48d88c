- name: Run the head
  muster_service:
    name: muster-head
    keep: true
    files:
      /etc/muster/head.json: "{{ muster_head_settings | to_nice_json }}"
      /etc/systemd/system/muster-head.service: "{{ lookup('ansible.builtin.file', 'muster-head.service') }}"
    watch:
      - /opt/muster/installed.json
      - /var/lib/muster/identity/head/cert.pem
