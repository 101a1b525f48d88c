argument_specs:
  main:
    short_description: Keep the cluster's certificate authority on the head, and the head's own identity
    options: &options
      muster_ca_known_hosts:
        description: The controller's file for the CA's SSH key. ssh_args in ansible.cfg names it too, in the current folder.
        type: path
  trust:
    short_description: Have the controller trust the host certificates of imaged nodes
    options: *options
