# site.yml on the lab. n4 stands for a machine to adopt: a Debian 12 with only sshd and Python.
ansible:
  env:
    MUSTER_LAB_OPTIONS: --image n4=bare
scenario:
  test_sequence: [destroy, create, check, converge, idempotence, verify, destroy]
