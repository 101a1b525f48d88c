- name: See whether the head has dnsmasq, iPXE, ipmitool and ip
  ansible.builtin.command: ls /usr/sbin/dnsmasq /usr/lib/ipxe/snponly.efi /usr/bin/ipmitool /sbin/ip
  register: muster_boot_found
  changed_when: false
  failed_when: false

- name: Install what boots nodes, from Debian's mirrors
  ansible.builtin.apt:
    name: [dnsmasq-base, ipmitool, iproute2, ipxe]
    install_recommends: false
    update_cache: true
  when: muster_boot_found.rc != 0

- name: Have dnsmasq check its new settings
  ansible.builtin.command:
    cmd: /usr/sbin/dnsmasq --test --conf-file=-
    stdin: "{{ (muster_plan | muster_dnsmasq_files)['/etc/muster/dnsmasq.conf'] }}"
  changed_when: false

- name: Run dnsmasq
  muster_service:
    name: muster-dnsmasq
    keep: true
    files: "{{ muster_plan | muster_dnsmasq_files | combine(unit) }}"
    watch: [/etc/hosts]
  vars:
    unit:
      /etc/systemd/system/muster-dnsmasq.service: "{{ lookup('ansible.builtin.template', 'muster-dnsmasq.service.j2') }}"
