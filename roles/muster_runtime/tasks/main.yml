- name: Install Muster and its libraries
  muster_runtime:
    head: "{{ muster_runtime_head }}"
    packages: "{{ muster_runtime_packages }}"
  register: muster_runtime_result
