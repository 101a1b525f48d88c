argument_specs:
  main:
    short_description: Build a Debian root and pack it as a squashfs
    description: The play's host is the root folder, reached by the connection muster_chroot.
    options:
      muster_image_name:
        description: The definition's name.
        required: true
      muster_image_root:
        description: The folder on the controller to build in. It must not exist.
        required: true
      muster_image_output:
        description: The squashfs to write, on the controller.
        required: true
      muster_image_parent:
        description: The squashfs to start from. With none, mmdebstrap makes a new root.
      muster_image_release:
        description: The Debian release of a new root.
        choices: [bookworm, trixie]
      muster_image_sources:
        description: More apt sources, as lines of a sources.list.
        type: list
        elements: str
      muster_image_packages:
        description: Debian packages, installed without what they only recommend.
        type: list
        elements: str
      muster_image_files:
        description: Files to copy in, each with src, dest and mode.
        type: list
        elements: dict
      muster_image_roles:
        description: Roles to apply last.
        type: list
        elements: str
