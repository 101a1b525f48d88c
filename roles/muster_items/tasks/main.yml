- name: Install the packages
  ansible.builtin.include_tasks: packages.yml
  when: muster_items_all.package | length > 0

- name: Apply the other items
  ansible.builtin.include_tasks: others.yml
  when: muster_items_waiting is not defined or muster_items_waiting is skipped or not muster_items_may_wait

- name: Have each new image bring up the head's network by itself
  muster_network_items:
    files: "{{ muster_items_all.network }}"
  when: muster_plan.machines[inventory_hostname].boot != 'adopted'
