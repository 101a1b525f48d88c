- name: Make the node's keys
  muster_identity:
    imaged: "{{ muster_identity_imaged }}"
  register: muster_identity_request

- name: Have the CA certify them
  muster_ca:
    name: "{{ inventory_hostname }}"
    address: "{{ muster_identity_address }}"
    certify: "{{ muster_identity_request.identity }}"
  delegate_to: "{{ muster_identity_head }}"
  throttle: 8  # sshd allows ten sessions on a connection
  register: muster_identity_certified
  when: not ansible_check_mode

- name: Install the certificates
  muster_identity:
    imaged: "{{ muster_identity_imaged }}"
    install: "{{ muster_identity_certified.identity }}"
  when: not ansible_check_mode
