# `muster image build` runs this, with the image's root folder as its one host.
- name: Build an image
  hosts: all
  gather_facts: false
  roles:
    - muster_image
