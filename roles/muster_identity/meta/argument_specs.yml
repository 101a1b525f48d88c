argument_specs:
  main:
    short_description: Give a node a key of its own, and a certificate in its name
    options:
      muster_identity_head:
        description: The inventory's name for the machine that has the CA.
