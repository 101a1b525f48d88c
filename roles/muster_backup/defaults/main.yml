muster_backup_every: 1h
muster_backup_keep: 24
