# Puts the head on its new image. With muster_restore_from, it first makes a new machine the head.
# It runs from the admin's machine. docs/head.md explains it.

- name: Check the inventory
  ansible.builtin.import_playbook: check.yml

- name: Rebuild the head
  hosts: head
  gather_facts: false
  become: true
  any_errors_fatal: true
  roles:
    - muster_rebuild

- name: Write the manual
  ansible.builtin.import_playbook: manual.yml
