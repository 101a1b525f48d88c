# Installs nodes over the network. `muster install` runs this, and docs/install.md explains it.

- name: Check the inventory
  ansible.builtin.import_playbook: check.yml

- name: Install the nodes that have never been installed
  hosts: compute
  gather_facts: false
  become: true
  roles:
    - role: muster_install
      when: muster_plan.imaged | length > 0 or not muster_install_optional | bool
