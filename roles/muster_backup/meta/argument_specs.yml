argument_specs:
  main:
    short_description: Back the head up on a timer
    options:
      muster_backup_to:
        description: A folder that another machine serves. Without it there is no timer.
        type: str
      muster_backup_every:
        description: How often, such as 1h.
        type: raw
      muster_backup_keep:
        description: How many backups to keep.
        type: int
