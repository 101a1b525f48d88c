- name: Copy apt's keys and settings
  ansible.builtin.include_tasks: files.yml
  vars:
    muster_image_batch: "{{ muster_image_files | selectattr('dest', 'match', '/etc/apt/|/usr/share/keyrings/') }}"
  when: muster_image_batch | length > 0

- name: Add the apt sources
  ansible.builtin.copy:
    dest: /etc/apt/sources.list.d/muster-{{ muster_image_name }}.list
    content: "{{ muster_image_sources | join('\n') }}\n"
    mode: "0644"
  when: muster_image_sources | length > 0

# The apt module would take a source that cannot be reached for a warning.
- name: Fetch the package lists  # noqa: command-instead-of-module
  ansible.builtin.command: apt-get update --error-on=any
  changed_when: true
  when: muster_image_packages | length > 0 or muster_image_roles | reject('match', 'muster_') | length > 0

- name: Install the packages
  ansible.builtin.apt:
    name: "{{ muster_image_packages }}"
    install_recommends: false
  when: muster_image_packages | length > 0
