- name: Build the images that are missing, and put them on the head
  muster_images:
    wanted: "{{ muster_images_wanted }}"
  register: muster_images  # noqa: var-naming[no-role-prefix]
