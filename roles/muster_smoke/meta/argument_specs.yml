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
  image:
    short_description: Try nodes that have booted an image, while they are still drained
    description: It registers muster_smoked, whose failures says why each node that failed did.
    options:
      muster_smoke_images:
        description: The id of the image that each node should be running.
        type: dict
        required: true
      muster_smoke_canaries:
        description: The nodes that get the whole suite. By default, those whose image has no verdict.
        type: list
      muster_smoke_excused:
        description: Nodes that a health check had drained before they got the image.
        type: list
      muster_smoke_baseline:
        description: Only measure the nodes' speed on the images that they are about to leave.
        type: bool
      muster_smoke_suite_folders:
        description: The suite's folders. A file in a later one replaces that of the same name in an earlier.
        type: list
