# Installs nodes over the network. `muster install` runs this, and docs/install.md explains it.

- name: Check the inventory
  ansible.builtin.import_playbook: check.yml

- name: Check the names
  hosts: all
  gather_facts: false
  tasks:
    - name: Make sure that what is named can be installed  # noqa: run-once[task]
      ansible.builtin.assert:
        that: strays | length == 0
        fail_msg: "{{ strays | join('; ') }}"
        quiet: true
      vars:
        strays: "{{ [] | muster_strays(ansible_limit | default(''), groups, muster_plan.imaged) }}"
      run_once: true
      when: not muster_install_optional | default(false) | bool

- name: Install the nodes that have never been installed
  hosts: compute
  gather_facts: false
  become: true
  roles:
    - role: muster_install
      when: muster_plan.imaged | length > 0
