- name: List the cluster's machines in /etc/hosts
  ansible.builtin.blockinfile:
    path: /etc/hosts
    marker: "# {mark} muster_names"
    block: "{{ muster_names_addresses.values() | zip(muster_names_addresses) | map('join', ' ') | join('\n') }}"
    create: true
    mode: "0644"
