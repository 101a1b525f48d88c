argument_specs:
  main:
    short_description: Give a node what is in neither its image nor its description
    description: That is Slurm, the ssh dispatcher's access, and the site's own roles. With none, it does nothing.
    options:
      muster_extras_roles:
        description: The site's roles. The nanny takes no work until they have run on this root.
        type: list
        elements: str
