argument_specs:
  main:
    short_description: Put the head on its new image by a trial boot, after restoring it if a backup is named
    options:
      muster_rebuild_optional:
        description: Where the head cannot be rebuilt now, or nobody confirms it, say so and do not fail.
        type: bool
