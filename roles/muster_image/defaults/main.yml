muster_image_parent: ""
muster_image_release: trixie
muster_image_sources: []
muster_image_packages: []
muster_image_files: []
muster_image_roles: []
