- name: Ask the CA what it has certified  # noqa: run-once[task]
  muster_ca:
  delegate_to: "{{ muster_identity_head }}"
  run_once: true
  register: muster_identity_ca

# With no Python, so that a node with nothing due costs one short command.
- name: Read the node's certificates
  ansible.builtin.raw: >-
    cd /var/lib/muster && test -s identity/node/key.pem &&
    grep -Hs '' identity/node/ca.pem identity/node/cert.pem identity/known_hosts
    identity/ssh/ssh_host_ed25519_key.pub identity/ssh/ssh_host_ed25519_key-cert.pub || true
  register: muster_identity_files
  changed_when: false
  check_mode: false

- name: Issue certificates
  ansible.builtin.include_tasks: issue.yml
  when: >-
    not muster_identity_files.stdout | muster_is_current_identity(
    muster_identity_ca, inventory_hostname, muster_identity_address, muster_identity_imaged)
