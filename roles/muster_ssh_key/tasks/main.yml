- name: Make the folder for the key
  ansible.builtin.file:
    path: "{{ muster_ssh_key_path | dirname }}"
    state: directory
    mode: "0700"

- name: Make the key
  ansible.builtin.command:
    argv: [ssh-keygen, -q, -t, ed25519, -N, "", -C, muster-head, -f, "{{ muster_ssh_key_path }}"]
    creates: "{{ muster_ssh_key_path }}.pub"

- name: Start the list of host keys
  ansible.builtin.copy:
    dest: "{{ muster_ssh_key_known_hosts }}"
    content: ""
    force: false
    mode: "0644"
