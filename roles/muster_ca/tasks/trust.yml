- name: Fetch the CA's line for SSH
  muster_ca:
  register: muster_ca_fetched
  when: muster_ca_result.known_hosts is undefined

# ansible.cfg has ssh read this file, so a new node's host key is checked with no step by hand.
- name: Trust the nodes' host certificates on this machine
  ansible.builtin.lineinfile:
    path: "{{ muster_ca_known_hosts }}"
    line: "{{ muster_ca_line | trim }} muster-{{ muster_plan.cluster.name }}"
    regexp: " muster-{{ muster_plan.cluster.name | regex_escape }}$"
    create: true
    mode: "0644"
  vars:
    muster_ca_line: "{{ muster_ca_result.known_hosts | default(muster_ca_fetched.known_hosts) | default('') }}"
    ansible_python_interpreter: "{{ ansible_playbook_python }}"
    ansible_become: false
  delegate_to: localhost
  become: false
  when: muster_plan.imaged | length > 0 and muster_ca_line | length > 0
