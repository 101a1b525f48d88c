# These loop over paths, so that no file's contents reach the output.
- name: Make the files' folders  # noqa: command-instead-of-module
  ansible.builtin.command:
    # The file module would also set the mode of a folder that is there.
    argv: "{{ ['mkdir', '--parents', '--verbose'] + muster_items_all.file | map('dirname') | list }}"
    expand_argument_vars: false
  register: muster_items_folders
  changed_when: muster_items_folders.stdout | length > 0
  when: muster_items_all.file | length > 0

- name: Write the files
  ansible.builtin.copy:
    dest: "{{ item }}"
    content: "{{ muster_items_all.file[item].content | default(omit) }}"
    src: "{{ muster_items_all.file[item].source | default(omit) }}"
    owner: "{{ muster_items_all.file[item].owner | default('root') }}"
    group: "{{ muster_items_all.file[item].group | default('root') }}"
    mode: "{{ muster_items_all.file[item].mode }}"
  loop: "{{ muster_items_all.file | list }}"
  diff: false
  register: muster_items_written

- name: Apply the site's own roles
  ansible.builtin.include_role:
    name: "{{ muster_items_role }}"
  loop: "{{ muster_items_all.role }}"
  loop_control:
    loop_var: muster_items_role

- name: Finish what the roles left for last
  ansible.builtin.meta: flush_handlers

- name: Run the services, on the files as they are now
  ansible.builtin.systemd_service:
    name: "{{ item }}"
    enabled: true
    state: "{{ 'restarted' if muster_items_written is changed else 'started' }}"
    daemon_reload: "{{ muster_items_written is changed }}"
  loop: "{{ muster_items_all.service }}"
