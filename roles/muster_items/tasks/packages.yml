# An imaged head has them in its image, and so needs no mirror.
- name: See whether the packages are there
  ansible.builtin.command:
    argv: "{{ ['dpkg-query', '--show', '--showformat=${db:Status-Status} '] + muster_items_all.package }}"
    expand_argument_vars: false
  register: muster_items_found
  check_mode: false
  changed_when: false
  failed_when: false

- name: Add those that are not
  when: muster_items_found.rc != 0 or muster_items_found.stdout.split() | unique != ['installed']
  block:
    - name: Install them from the mirror
      ansible.builtin.apt:
        name: "{{ muster_items_all.package }}"
        install_recommends: false
        update_cache: true
        update_cache_retries: 1
  rescue:
    - name: Leave the items to the head's next image
      ansible.builtin.debug:
        msg: >-
          The head cannot install {{ muster_items_all.package | join(', ') }}: {{ ansible_failed_result.msg }}
          {{ 'Its items wait for `muster rebuild-head`, which builds the packages into its image.' if waits else '' }}
      vars:
        waits: "{{ muster_items_may_wait and muster_plan.machines[inventory_hostname].boot != 'adopted' }}"
      register: muster_items_waiting
      failed_when: not waits
