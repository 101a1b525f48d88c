# Blank QEMU machines become nodes over the network, and survive bad images. The tests run site.yml themselves.
ansible:
  env:
    MUSTER_LAB_OPTIONS: --nodes 0 --vm
scenario:
  test_sequence: [destroy, create, verify, destroy]
