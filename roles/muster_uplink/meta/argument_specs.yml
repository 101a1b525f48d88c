argument_specs:
  main:
    short_description: Let nodes reach out through the head's uplink, and let nothing in
    options:
      muster_uplink_closed_ports:
        description: The head's ports, TCP and UDP, that the uplink cannot reach.
        type: list
        elements: raw
