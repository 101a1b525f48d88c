# Writes the manual from the inventory and the live cluster. docs/manual.md explains it.

- name: Write the manual
  hosts: head
  gather_facts: false
  become: true
  roles:
    - muster_manual
