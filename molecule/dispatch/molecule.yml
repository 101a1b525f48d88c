# One cluster with all three dispatchers: n1 has a nanny, n2 and n3 are Slurm's, and n4 has only sshd.
ansible:
  env:
    MUSTER_LAB_OPTIONS: --image n0=slurm-head --image n1=base --image n2=slurm-node --image n3=slurm-node --image n4=base
  executor:
    args:
      ansible_playbook: []  # prepare.yml writes the inventory
  playbooks:
    prepare: prepare.yml
scenario:
  test_sequence: [destroy, create, prepare, converge, idempotence, verify, destroy]
