- name: Greet whoever logs in
  ansible.builtin.copy:
    dest: /etc/motd
    content: "Welcome.\n"
    mode: "0644"
