- name: Make their folders
  ansible.builtin.file:
    path: "{{ item.path }}"
    state: directory
    owner: "{{ item.owner | default(omit) }}"
    mode: "{{ item.mode }}"
  loop:
    - {path: /var/lib/muster, mode: "0755"}
    - {path: "{{ muster_slurm_key | dirname }}", owner: munge, mode: "0700"}
    - {path: /var/lib/muster/slurm, owner: slurm, mode: "0700", head: true}
    - {path: "{{ muster_slurm_spool }}", mode: "1777", head: true}
  loop_control:
    label: "{{ item.path }}"
  when: muster_slurm_is_head or item.head is undefined

- name: Make the munge key
  ansible.builtin.copy:
    dest: "{{ muster_slurm_key }}"
    content: "{{ lookup('ansible.builtin.password', '/dev/null', length=128) }}"
    force: false
    mode: "0600"
  when: muster_slurm_is_head
  no_log: true

- name: Fetch the munge key from the head  # noqa: run-once[task]
  ansible.builtin.slurp:
    src: "{{ muster_slurm_key }}"
  delegate_to: "{{ muster_slurm_head }}"
  run_once: true
  register: muster_slurm_secret
  no_log: true

- name: Give the key to munge
  ansible.builtin.copy:
    dest: "{{ muster_slurm_key }}"
    content: "{{ muster_slurm_secret.content | b64decode }}"
    owner: munge
    mode: "0600"
  no_log: true

- name: Run munge
  muster_service:
    name: munge
    files:
      /etc/default/munge: OPTIONS="--key-file={{ muster_slurm_key }}"
    watch:
      - "{{ muster_slurm_key }}"

- name: Ask which Slurm this is
  ansible.builtin.command: dpkg-query --show --showformat=${Version} slurm-client
  register: muster_slurm_version
  changed_when: false

- name: Run Slurm
  muster_service:
    name: "{{ item }}"
    files:
      /etc/slurm/slurm.conf: "{{ lookup('ansible.builtin.template', 'slurm.conf.j2') }}"
      /etc/slurm/gres.conf: "{{ lookup('ansible.builtin.template', 'gres.conf.j2') }}"
      # Nothing here uses Slurm's cgroups. Debian 13's slurmd would still insist on a layout that suits it.
      /etc/slurm/cgroup.conf: >-
        CgroupPlugin={{ 'disabled' if muster_slurm_version.stdout is version('24', '>=') else 'autodetect' }}
      /etc/default/slurmd: SLURMD_OPTIONS="-N {{ inventory_hostname }}"
  loop: "{{ muster_slurm_daemons }}"
