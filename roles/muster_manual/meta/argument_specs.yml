argument_specs:
  main:
    short_description: Write the manual to manual/ in the site's folder, and serve it on the head
    options:
      muster_manual_address:
        description: The head's address on which it is served. By default it is 127.0.0.1.
        type: str
      muster_manual_port:
        description: By default it is 7620.
        type: int
