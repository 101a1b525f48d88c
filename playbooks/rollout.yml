# Moves nodes to the images that the inventory names, or to muster_to_image: canaries first, then waves.

- name: Check the inventory
  ansible.builtin.import_playbook: check.yml

- name: Roll out
  ansible.builtin.import_playbook: move.yml
  vars:
    muster_reimage_command: rollout

- name: Rebuild the head, last of all, and write the manual
  ansible.builtin.import_playbook: rebuild-head.yml
  vars:
    muster_rebuild_optional: true
