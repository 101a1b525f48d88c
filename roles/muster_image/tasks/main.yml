- name: Make a root to work in
  ansible.builtin.import_tasks: root.yml

- name: Install the packages
  ansible.builtin.import_tasks: packages.yml

- name: Copy the files
  ansible.builtin.include_tasks: files.yml
  vars:
    muster_image_batch: "{{ muster_image_files }}"
  when: muster_image_batch | length > 0

- name: Apply the roles
  ansible.builtin.include_role:
    name: "{{ muster_image_role }}"
  loop: "{{ muster_image_roles }}"
  loop_control:
    loop_var: muster_image_role

- name: Finish what the roles left for last
  ansible.builtin.meta: flush_handlers

- name: Remove all trace of this machine and of the build
  ansible.builtin.script: seal
  changed_when: true

- name: Pack the image
  ansible.builtin.command:
    argv: [mksquashfs, "{{ muster_image_root }}", "{{ muster_image_output }}", -comp, zstd, -Xcompression-level, "3", -quiet]
    creates: "{{ muster_image_output }}"
  delegate_to: localhost
