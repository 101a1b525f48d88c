argument_specs:
  main:
    short_description: Bring a node up to date
    options:
      muster_node_needs:
        description: The steps that its survey calls for.
        type: list
        elements: str
        choices: [runtime, description, extras]
