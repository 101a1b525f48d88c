- name: See whether Slurm is installed
  ansible.builtin.stat:
    path: /usr/sbin/{{ item }}
    get_checksum: false
  loop: "{{ muster_slurm_daemons }}"
  register: muster_slurm_found

- name: Install Slurm and munge
  ansible.builtin.apt:
    name: "{{ ['munge', 'slurm-client'] + muster_slurm_daemons }}"
    install_recommends: false
    update_cache: true
    policy_rc_d: 101  # they are started below, with their settings
  when: muster_slurm_found.results | map(attribute='stat.exists') is not all

- name: Set them up
  ansible.builtin.include_tasks: daemons.yml
  when: not ansible_check_mode  # their accounts and the key may not be there yet
