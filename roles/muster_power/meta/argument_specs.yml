argument_specs:
  main:
    short_description: Store every node's muster_bmc on the head, for root alone
    options: {}
  switch:
    short_description: Switch nodes on or off, through their BMCs or else over SSH
    options:
      muster_power_nodes:
        description: The nodes, all of which are in the play.
        type: list
        elements: str
      muster_power_state:
        description: What to do.
        choices: ["on", "off", cycle, status]
      muster_power_network_boot:
        description: Boot from the network, this once.
        type: bool
      muster_power_force:
        description: Cut the power even under running tasks.
        type: bool
