argument_specs:
  main:
    short_description: Keep the cluster's certificate authority on the head, and the head's own identity
    options: {}
