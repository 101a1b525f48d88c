argument_specs:
  main:
    short_description: Wait until the play's nodes are connected to the head, and fail each that is not
    options:
      muster_registered_head:
        description: The inventory's name for the head.
      muster_registered_timeout:
        description: How many seconds to wait.
        type: float
