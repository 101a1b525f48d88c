# Ansible has no `while`. A loop within a recursion keeps both short, however many turns there are.
- name: Take the next turns
  ansible.builtin.include_tasks: "{{ muster_reimage_file }}"
  loop: "{{ ['turn.yml'] * 6 + ['turns.yml'] }}"
  loop_control:
    loop_var: muster_reimage_file
