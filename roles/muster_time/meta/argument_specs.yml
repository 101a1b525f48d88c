argument_specs:
  main:
    short_description: Have the head serve time and the nodes follow it
    description: A machine without chrony keeps time in its own way.
    options:
      muster_time_head:
        description: The head's address.
      muster_time_clients:
        description: The addresses or networks that the head serves.
        type: list
        elements: str
      muster_time_upstream:
        description: NTP servers for the head, beside those that its chrony.conf names.
        type: list
        elements: str
