- name: Have the CA sign the node's public key
  muster_ca:
    path: /var/lib/muster/ca
    sign: "{{ {inventory_hostname: muster_identity_request.public_key} }}"
  delegate_to: "{{ muster_identity_head }}"
  throttle: 8  # sshd allows ten sessions on a connection
  register: muster_identity_signed

- name: Install the certificate
  muster_identity:
    path: /var/lib/muster/identity/node
    name: "{{ inventory_hostname }}"
    authority: "{{ muster_identity_signed.authority }}"
    certificate: "{{ muster_identity_signed.certificates[inventory_hostname] }}"
