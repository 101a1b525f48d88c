argument_specs:
  main:
    short_description: Give a node keys of its own, and certificates in its name
    options:
      muster_identity_head:
        description: The inventory's name for the machine that has the CA.
      muster_identity_address:
        description: The node's address, for its SSH host certificate.
      muster_identity_imaged:
        description: Whether it gets an SSH host certificate. An adopted machine's sshd is left as it is.
        type: bool
