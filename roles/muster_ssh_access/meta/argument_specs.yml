argument_specs:
  main:
    short_description: Have a machine accept the head's SSH key, and the head know the machine's
    description: The machine needs no Python.
    options:
      muster_ssh_access_head:
        description: The head's name in the inventory.
      muster_ssh_access_from:
        description: The only address from which the key is accepted.
      muster_ssh_access_key:
        description: The public key, on the head.
        type: path
      muster_ssh_access_known_hosts:
        description: The list of host keys, on the head.
        type: path
      muster_ssh_access_login:
        description: The account that the head logs in to.
      muster_ssh_access_address:
        description: The machine's address.
      muster_ssh_access_port:
        description: Its sshd's port.
        type: int
