# Makes a cluster of the inventory's machines, or brings it up to date. docs/cluster.md explains it.

- name: Check the inventory
  ansible.builtin.import_playbook: playbooks/check.yml

- name: Set up the head
  hosts: head
  gather_facts: false
  become: true
  any_errors_fatal: true
  roles:
    - muster_head_node

- name: Set up the nodes that answer, canaries first
  ansible.builtin.import_playbook: playbooks/nodes.yml

- name: Install the nodes that have never been installed
  ansible.builtin.import_playbook: playbooks/install.yml
  vars:
    muster_install_optional: true

- name: Move nodes and then the head to the images that the inventory names, and write the manual
  ansible.builtin.import_playbook: playbooks/rollout.yml
  vars:
    muster_reimage_optional: true
