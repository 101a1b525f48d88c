- name: Trust the LDAP server's CA
  ansible.builtin.copy:
    src: "{{ site_sssd_authority }}"
    dest: /etc/sssd/ldap-ca.pem
    mode: "0644"

- name: Deliver sssd's settings, with the password
  ansible.builtin.template:
    src: sssd.conf.j2
    dest: /etc/sssd/sssd.conf
    mode: "0600"
  no_log: true
  diff: false

- name: Run sssd, and restart it if either file has changed
  muster_service:
    name: sssd
    watch: [/etc/sssd/ldap-ca.pem, /etc/sssd/sssd.conf]
