# The head is rebuilt on a new image, and then destroyed and restored from a backup, with jobs running throughout.
# The tests make a site of their own from site/, and run its site.yml.
ansible:
  env:
    MUSTER_LAB_OPTIONS: --nodes 2
scenario:
  test_sequence: [destroy, create, verify, destroy]
