# Rejects the image that nodes got last, or muster_to_image, and returns them to the one before.

- name: Check the inventory
  ansible.builtin.import_playbook: check.yml

- name: Roll back
  ansible.builtin.import_playbook: move.yml
  vars:
    muster_reimage_command: rollback
