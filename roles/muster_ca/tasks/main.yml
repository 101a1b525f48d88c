- name: Make the CA and the head's identity
  muster_ca:
    path: /var/lib/muster/ca
    head_identity: /var/lib/muster/identity/head
