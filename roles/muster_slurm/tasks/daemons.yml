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
  loop_control:
    label: "{{ item.path }}"
  when: muster_slurm_is_head or item.head is undefined

# Users may be able to write beside it, so what is there already is looked at and never changed.
- name: Make the spool
  ansible.builtin.command:
    argv: [mkdir, --parents, --mode=1777, --, "{{ muster_slurm_spool }}"]
    creates: "{{ muster_slurm_spool }}"
  when: muster_slurm_is_head

- name: Look at the spool
  ansible.builtin.stat:
    path: "{{ muster_slurm_spool }}"
  register: muster_slurm_spool_found
  when: muster_slurm_is_head

- name: Refuse a spool that a user controls
  ansible.builtin.assert:
    # NFS may have made root's folder nobody's.
    that: found.isdir and found.mode == '1777' and found.pw_name | default('') in ['root', 'nobody']
    fail_msg: "{{ muster_slurm_spool }} must be a folder of root's with mode 1777, and not a link; move it away"
    quiet: true
  vars:
    found: "{{ muster_slurm_spool_found.stat }}"
  when: muster_slurm_is_head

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
  register: muster_slurm_ran
  # The next daemon would write again the files that the one before has refused.
  when: not muster_slurm_ran.failed | default(false)
