- name: Take backups on a timer
  when: muster_backup_to is defined
  block:
    - name: Run the timer
      muster_service:
        name: muster-backup.timer
        keep: true
        files:
          /etc/muster/backup.json: "{{ settings | to_nice_json }}"
          /etc/systemd/system/muster-backup.service: "{{ lookup('ansible.builtin.file', 'muster-backup.service') }}"
          /etc/systemd/system/muster-backup.timer: "{{ lookup('ansible.builtin.template', 'muster-backup.timer.j2') }}"
      vars:
        settings:
          to: "{{ muster_backup_to | muster_read_as('muster_backup_to') }}"
          keep: "{{ muster_backup_keep | muster_read_as('muster_backup_keep') }}"

    - name: See how the last one went
      ansible.builtin.command: cat /etc/motd.d/muster-backup
      register: muster_backup_notice
      changed_when: false
      failed_when: false

    - name: Say that it failed
      ansible.builtin.debug:
        msg: "{{ muster_backup_notice.stdout }}"
      when: muster_backup_notice.stdout | length > 0

- name: Stop a timer that has no folder any more
  muster_service:
    name: muster-backup.timer
    state: stopped
  when: muster_backup_to is not defined
