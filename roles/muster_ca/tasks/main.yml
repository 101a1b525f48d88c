- name: Make the CA and the head's identity
  muster_ca:
    name: "{{ inventory_hostname }}"
    address: "{{ muster_plan.head_address }}"
  register: muster_ca_result

- name: Trust the CA
  ansible.builtin.import_tasks: trust.yml
