muster_reimage_command: rollout
# Whether a run that nobody is there to confirm just leaves the nodes as they are.
muster_reimage_optional: false
