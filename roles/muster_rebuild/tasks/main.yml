- name: Leave the head as it is after a rollout that failed
  ansible.builtin.meta: end_host
  when: muster_rollout_halted | default(false)

- name: Leave alone a head that keeps its own system
  when: muster_rebuild_machine.boot == 'adopted' and not muster_rebuild_restores
  block:
    - name: Say how it would get an image
      ansible.builtin.fail:
        msg: The head keeps its own system, which site.yml looks after. For an image, give it the muster_boot disk.
      when: not muster_rebuild_optional

    - name: End here
      ansible.builtin.meta: end_host

- name: Ask the head which boot it is in
  ansible.builtin.raw: cat /proc/sys/kernel/random/boot_id
  register: muster_rebuild_boot
  check_mode: false
  changed_when: false

- name: Do not cut off the branch that this playbook sits on
  when:
    - muster_rebuild_machine.boot != 'adopted'
    - lookup('ansible.builtin.file', '/proc/sys/kernel/random/boot_id') in muster_rebuild_boot.stdout
  block:
    - name: Say where to run it
      ansible.builtin.debug:
        msg: This is the head itself, which a rebuild reboots. Run `muster rebuild-head` from another machine.
      failed_when: not muster_rebuild_optional

    - name: End here
      ansible.builtin.meta: end_host

- name: Restore the backup
  ansible.builtin.include_role:
    name: muster_restore
  when: muster_rebuild_restores

- name: Bring a head up on its own system
  ansible.builtin.include_tasks: bring_up.yml
  when: muster_rebuild_machine.boot == 'adopted'

- name: Put the head on its image
  ansible.builtin.include_tasks: image.yml
  when: muster_rebuild_machine.boot != 'adopted'

- name: Say what the restore has left to decide
  ansible.builtin.debug:
    msg: "{{ muster_rebuild_checked.held }}"
  when: muster_rebuild_restores
