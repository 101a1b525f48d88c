- name: Write the manual, here and on the head
  muster_manual:
  register: muster_manual_written

- name: Serve it
  muster_service:
    name: muster-manual
    files:
      /etc/systemd/system/muster-manual.service: "{{ lookup('ansible.builtin.template', 'muster-manual.service.j2') }}"
    keep: true
