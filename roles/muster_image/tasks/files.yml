# The file module would also set the mode of a folder that is there, such as /root.
- name: Make the files' folders  # noqa: command-instead-of-module
  ansible.builtin.command:
    argv: "{{ ['mkdir', '-p'] + muster_image_batch | map(attribute='dest') | map('dirname') | list }}"
    expand_argument_vars: false
  changed_when: true

- name: Copy each file
  ansible.builtin.copy:
    src: "{{ item.src }}"
    dest: "{{ item.dest }}"
    mode: "{{ item.mode }}"
  loop: "{{ muster_image_batch }}"
