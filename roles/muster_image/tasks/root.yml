- name: Read how apt downloads on this machine
  ansible.builtin.command:
    argv:
      - apt-config
      - dump
      - Acquire::http::Proxy
      - Acquire::https::Proxy
      - Acquire::Check-Date
      - Acquire::Check-Valid-Until
  register: muster_image_apt
  changed_when: false
  delegate_to: localhost

- name: Bootstrap Debian
  ansible.builtin.command:
    # In namespaces of its own, so that a killed build leaves no mount and no process.
    argv: "{{ muster_image_unshare + muster_image_mmdebstrap + [muster_image_release, muster_image_root] }}"
    creates: "{{ muster_image_root }}"
  vars:
    muster_image_unshare: [unshare, --mount-proc, --pid, --kill-child]
    muster_image_mmdebstrap:
      - mmdebstrap
      - --mode=root
      - --variant=apt
      - --include=ca-certificates,python3,python3-apt
      - --dpkgopt=force-unsafe-io
      - --aptopt=Acquire::Retries "3"; {{ muster_image_apt.stdout_lines | join(' ') }}
  when: not muster_image_parent
  delegate_to: localhost

- name: Unpack the parent
  ansible.builtin.command:
    argv: [unsquashfs, -quiet, -dest, "{{ muster_image_root }}", "{{ muster_image_parent }}"]
    creates: "{{ muster_image_root }}"
  when: muster_image_parent | length > 0
  delegate_to: localhost

- name: Lend the root this machine's way to the mirrors, and hold its services
  ansible.builtin.copy:
    dest: "{{ item.dest }}"
    content: "{{ item.content }}\n"
    mode: "{{ item.mode | default('0644') }}"
  loop:
    - {dest: /etc/resolv.conf, content: "{{ lookup('ansible.builtin.file', '/etc/resolv.conf') }}"}
    - {dest: /etc/apt/apt.conf.d/99mmdebstrap, content: "Acquire::Retries \"3\";\n{{ muster_image_apt.stdout }}"}
    - {dest: /etc/dpkg/dpkg.cfg.d/99mmdebstrap, content: force-unsafe-io}
    - {dest: /usr/sbin/policy-rc.d, content: "#!/bin/sh\nexit 101", mode: "0755"}
  no_log: true  # a proxy's address may hold a password
