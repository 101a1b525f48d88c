- name: Fetch the CA's certificate  # noqa: run-once[task]
  muster_ca:
    path: /var/lib/muster/ca
  delegate_to: "{{ muster_identity_head }}"
  run_once: true
  register: muster_identity_authority

- name: Check the node's identity
  muster_identity:
    path: /var/lib/muster/identity/node
    name: "{{ inventory_hostname }}"
    authority: "{{ muster_identity_authority.authority | default('') }}"
  register: muster_identity_request

- name: Issue a certificate
  ansible.builtin.include_tasks: issue.yml
  when: muster_identity_request.public_key is defined
