# Adopted nodes too renew their certificates here.
- name: Run the boot service
  muster_service:
    name: muster-boot
    keep: true
    files:
      /etc/systemd/system/muster-boot.service: "{{ lookup('ansible.builtin.template', 'muster-boot.service.j2') }}"
    watch:
      - /opt/muster/installed.json
      - /var/lib/muster/identity/head/cert.pem

- name: Serve DHCP, TFTP and DNS
  ansible.builtin.import_tasks: dnsmasq.yml
  when: muster_boot_serves | bool

- name: Stop a dnsmasq that has nobody left to serve
  muster_service:
    name: muster-dnsmasq
    state: stopped
  when: not muster_boot_serves | bool
