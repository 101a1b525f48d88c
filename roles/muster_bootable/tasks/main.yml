- name: Add what boots a node
  ansible.builtin.copy:
    src: "{{ item.key }}"
    dest: "{{ item.value }}"
    mode: "{{ '0755' if item.key in ['muster-disk', 'dracut/'] else '0644' }}"
    directory_mode: "0755"
  loop: "{{ muster_bootable_files | dict2items }}"

- name: Choose the services, and build the initrd
  ansible.builtin.script: prepare
  changed_when: true
