argument_specs:
  main:
    short_description: Have the wanted images on the head, and no old ones
    description: It registers muster_images, whose ids has each wanted image's id, and whose images has names and sizes.
    options:
      muster_images_wanted:
        description: Names of definitions, or ids. By default, those that the inventory names.
        type: list
        elements: str
