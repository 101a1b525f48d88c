# Re-images the nodes that --limit names, all at once, with the inventory's image or muster_to_image.

- name: Check the inventory
  ansible.builtin.import_playbook: check.yml

- name: Make sure that nodes were named
  hosts: all
  gather_facts: false
  any_errors_fatal: true
  tasks:
    - name: Refuse to take the whole cluster out at once  # noqa: run-once[task]
      ansible.builtin.fail:
        msg: Name the nodes with --limit, or use rollout.yml, which takes them in waves.
      run_once: true
      when: ansible_limit is not defined

    - name: Refuse what is not an imaged node  # noqa: run-once[task]
      ansible.builtin.fail:
        msg: "{{ strays | join('; ') }}"
      vars:
        strays: "{{ [] | muster_strays(ansible_limit, groups, muster_plan.imaged) }}"
      run_once: true
      when: strays | length > 0

- name: Re-image
  ansible.builtin.import_playbook: move.yml
  vars:
    muster_reimage_command: reimage
