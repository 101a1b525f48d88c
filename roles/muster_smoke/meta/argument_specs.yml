argument_specs:
  main:
    short_description: Run real jobs on each of the play's nodes, through the scheduler
    options:
      muster_smoke_head:
        description: The inventory's name for the head.
      muster_smoke_folder:
        description: A folder on the controller. Each *.yml in it is a job, and the rest are the jobs' inputs.
        type: path
      muster_smoke_seconds:
        description: How long the jobs may take, with their wait for a slot.
        type: float
      muster_smoke_subject:
        description: A digest of what is being tried. A node that is not free is excused only if this has passed before.
