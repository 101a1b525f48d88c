- name: Keep the head's time
  muster_service:
    name: chrony
    if_installed: true
    files:
      /etc/chrony/conf.d/muster.conf: "{{ lookup('ansible.builtin.template', 'chrony.conf.j2') }}"
