- name: Find the backup, and check it against its digests
  muster_restore:
    backup: "{{ muster_restore_from }}"
    cluster: "{{ muster_plan.cluster.name }}"
    verify_only: true
  register: muster_restore_found

- name: Have the restore confirmed
  muster_confirm:
    question: >-
      This makes {{ inventory_hostname }} the head as it was {{ muster_restore_found.when }}.
      The old head must be off, and stay off.
    given: "{{ muster_yes | default(false) | muster_read_as('muster_yes') }}"
  register: muster_restore_answer

- name: Stop after the rehearsal
  ansible.builtin.meta: end_play
  when: ansible_check_mode

- name: Stop unless it was
  ansible.builtin.fail:
    msg: Nothing was restored. To go on, answer yes at a terminal, or use --yes (-e muster_yes=true).
  when: not muster_restore_answer.confirmed

- name: Install Python, which a minimal Debian lacks
  ansible.builtin.raw: >-
    test -x /usr/bin/python3 || { echo installing && apt-get update && apt-get install --yes python3; }
  register: muster_restore_python
  changed_when: "'installing' in muster_restore_python.stdout"

- name: Install Muster
  ansible.builtin.include_role:
    name: muster_runtime

- name: Restore the backup, as the start of a new epoch
  muster_restore:
    backup: "{{ muster_restore_found.backup }}"
    cluster: "{{ muster_plan.cluster.name }}"
  register: muster_restore_result

- name: Know the head by its former host keys too
  ansible.builtin.lineinfile:
    path: "{{ ansible_config_file | dirname }}/known_hosts"
    line: "{{ host if ssh_port | int == 22 else '[%s]:%s' % (host, ssh_port) }} {{ item }}"
    create: true
    mode: "0644"
  loop: "{{ muster_restore_result.host_keys }}"
  loop_control:
    label: "{{ item.split()[0] }}"
  vars:
    host: "{{ hostvars[inventory_hostname].ansible_host | default(inventory_hostname) }}"
    ssh_port: "{{ hostvars[inventory_hostname].ansible_port | default(22) }}"
    ansible_python_interpreter: "{{ ansible_playbook_python }}"
    ansible_become: false
  delegate_to: localhost
  become: false

- name: Give sshd those keys
  ansible.builtin.shell: >-
    mv /var/lib/muster/host-keys/* /etc/ssh/ && rmdir /var/lib/muster/host-keys
    && systemctl try-reload-or-restart ssh
  changed_when: true
  when: muster_restore_result.host_keys | length > 0
