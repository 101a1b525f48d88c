argument_specs:
  main:
    short_description: Install the play's nodes over the network, canaries first
    options:
      muster_install_optional:
        description: As part of site.yml, where nothing is reinstalled or wiped, and a refusal is no failure.
        type: bool
      muster_install_seconds:
        description: For how long a node stays armed.
        type: float
