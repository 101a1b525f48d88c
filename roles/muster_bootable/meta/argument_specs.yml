argument_specs:
  main:
    short_description: Make an image boot from a disk, from the network, and on trial
    description: It needs the packages of images/base.yml, and may be applied again to its own result.
    options: {}
