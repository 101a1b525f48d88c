# Ansible has no `while`. A loop within a recursion keeps both short, however many turns there are.
- name: Take the next turns
  ansible.builtin.include_role:
    name: muster_reimage
    tasks_from: "{{ muster_reimage_part }}"
  loop: "{{ ['turn'] * 10 + ['turns'] }}"
  loop_control:
    loop_var: muster_reimage_part
