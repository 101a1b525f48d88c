argument_specs:
  main:
    short_description: All that a head has. site.yml applies it, and so does a rebuild, on the new image
    options: {}
