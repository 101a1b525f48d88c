argument_specs:
  main:
    short_description: Apply the 0th-node items, which the inventory lists in muster_head_items
    options:
      muster_items_may_wait:
        description: If an imaged head cannot install a package, leave all items until it is on its next image.
        type: bool
