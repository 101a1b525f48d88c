# What all scenarios have in common. Each one's molecule.yml says only how it differs.
prerun: false
ansible:
  env:
    ANSIBLE_CONFIG: ${MOLECULE_PROJECT_DIRECTORY}/ansible.cfg
  executor:
    args:
      ansible_playbook:
        - --inventory=${MOLECULE_PROJECT_DIRECTORY}/inventory/lab.yml
  playbooks:
    create: ../create.yml
    converge: ../../site.yml
    verify: ../verify.yml
    destroy: ../destroy.yml
scenario:
  test_sequence: [destroy, create, converge, verify, destroy]
