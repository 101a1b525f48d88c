- name: Add what boots a node
  ansible.builtin.copy:
    src: "{{ item.src }}"
    dest: "{{ item.dest }}"
    mode: "{{ item.mode | default('0644') }}"
    directory_mode: "0755"
  loop: "{{ muster_bootable_files }}"

- name: Choose the services, and build the initrd
  ansible.builtin.script: prepare
  changed_when: true
