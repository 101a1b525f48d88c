argument_specs:
  main:
    short_description: Move the play's imaged nodes to their images, or back
    description: It shows the plan, has it confirmed, takes turn after turn, and reports.
    options:
      muster_reimage_command:
        description: A reimage takes the nodes all at once and asks nothing. The others go in waves.
        choices: [reimage, rollout, rollback]
      muster_reimage_optional:
        description: With no terminal and no muster_yes, only show the plan, and do not fail.
        type: bool
  report:
    short_description: End the run, and register muster_reimage_report
