- name: Fetch the head's public key  # noqa: run-once[task]
  ansible.builtin.slurp:
    src: "{{ muster_ssh_access_key }}"
  delegate_to: "{{ muster_ssh_access_head }}"
  run_once: true
  register: muster_ssh_access_public

- name: Accept that key, and read the machine's own
  ansible.builtin.raw: >-
    sh -c {{ lookup('ansible.builtin.file', 'admit') | quote }} admit {{ muster_ssh_access_login | quote }}
    {{ ('restrict,from="%s" %s' % (muster_ssh_access_from, muster_ssh_access_public.content | b64decode | trim)) | quote }}
  register: muster_ssh_access_answer
  changed_when: "'added' in muster_ssh_access_answer.stdout_lines"

# The key came over Ansible's own connection, whose host key was checked.
- name: Add the machine's key to the head's list
  ansible.builtin.lineinfile:
    path: "{{ muster_ssh_access_known_hosts }}"
    regexp: "^{{ known_as | regex_escape }} "
    line: "{{ known_as }} {{ muster_ssh_access_answer.stdout_lines | last }}"
  vars:
    known_as: >-
      {{ muster_ssh_access_address if muster_ssh_access_port | int == 22
      else '[%s]:%s' % (muster_ssh_access_address, muster_ssh_access_port) }}
  delegate_to: "{{ muster_ssh_access_head }}"
  throttle: 1
