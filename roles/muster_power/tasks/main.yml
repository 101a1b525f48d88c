- name: Store how to reach the BMCs
  muster_bmcs:
    bmcs: "{{ groups.compute | default([]) | muster_bmcs(hostvars) }}"
  no_log: true
