- name: Store the head's description, which the image applies as it boots
  ansible.builtin.include_role:
    name: muster_configure

- name: Store the items that bring up its network
  muster_network_items:
    files: "{{ muster_rebuild_items.network }}"

- name: Add Muster's folder and boot entry to the disk
  muster_rebuild:
    step: share_disk
    image: "{{ muster_rebuild_image }}"
    machine: "{{ muster_rebuild_machine }}"
    tool: "{{ lookup('ansible.builtin.file', role_path ~ '/../muster_bootable/files/muster-disk') }}"
    script: "{{ lookup('ansible.builtin.file', role_path ~ '/../muster_bootable/files/grub.cfg') }}"
