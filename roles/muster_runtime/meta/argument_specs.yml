argument_specs:
  main:
    short_description: Install Muster and its libraries in /opt/muster, in an image or on a machine
    options:
      muster_runtime_head:
        description: Whether to add the libraries that only a head has.
        type: bool
      muster_runtime_packages:
        description: More Python packages, as requirements or as project folders that start with ./ or /.
        type: list
        elements: str
