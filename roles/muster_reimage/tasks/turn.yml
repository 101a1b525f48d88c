- name: Wait for the next nodes to be idle  # noqa: run-once[task]
  muster_rollout:
    step: next
    nodes: "{{ muster_reimage_turn.wave | default({}) | list + muster_reimage_turn.fetch | default({}) | list }}"
    failures: "{{ muster_smoked.failures | default({}) }}"
  delegate_to: "{{ muster_reimage_head }}"
  run_once: true
  register: muster_reimage_turn
  until: not muster_reimage_turn.waiting | default(false)
  retries: 1000000
  delay: 0

- name: Go on to the report when all is done
  ansible.builtin.meta: end_play
  when: muster_reimage_turn.over

# Unlike a task that is skipped, this costs no process for each node.
- name: Let the other nodes sit this turn out
  ansible.builtin.meta: end_role
  when: inventory_hostname not in muster_reimage_turn.fetch and inventory_hostname not in muster_reimage_turn.wave

- name: Fetch the image, while jobs still run
  muster_trial:
    step: fetch
    order: "{{ muster_reimage_turn.fetch[inventory_hostname] }}"
  when: inventory_hostname in muster_reimage_turn.fetch

- name: Re-image the wave
  ansible.builtin.include_tasks: wave.yml
  when: inventory_hostname in muster_reimage_turn.wave
