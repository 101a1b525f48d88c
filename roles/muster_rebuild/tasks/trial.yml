- name: Put the image on the head's disk
  muster_disk:
    verb: fetch
    image: "{{ muster_rebuild_image }}"
    size: "{{ muster_rebuild_order.size }}"
    url: "{{ muster_rebuild_order.url }}"

- name: Wait for the head's own tasks, if it is a node too
  muster_drain:
    nodes: "{{ muster_rebuild_drained }}"
    wait: 60
  register: muster_rebuild_drain
  until: muster_rebuild_drain.busy | default([]) | length == 0
  retries: 1000000
  delay: 0
  when: muster_rebuild_drained | length > 0

- name: Drop the locks of runs that have died on this controller
  muster_rollout:
    step: sweep

- name: Stop the head, which first grants the nodes a long lease
  muster_rebuild:
    step: leave

- name: Commit the image, or go back
  block:
    - name: Reboot into the image, on trial
      muster_trial:
        step: reboot
        order: "{{ muster_rebuild_order }}"

    - name: Wait for the boot, and confirm its digest
      muster_trial:
        step: confirm
        order: "{{ muster_rebuild_order }}"

    - name: Go on only if it came up on the image
      ansible.builtin.fail:
        msg: "{{ ansible_facts.muster_trial.trouble }}"
      when: ansible_facts.muster_trial.trouble | length > 0

    - name: Bring the head up
      ansible.builtin.include_tasks: bring_up.yml

    - name: Commit the image
      muster_disk:
        verb: commit
      register: muster_rebuild_committed
      failed_when: muster_rebuild_committed.current | default('') != muster_rebuild_image
  rescue:
    - name: Go back
      ansible.builtin.include_tasks: go_back.yml

- name: Record that the image has passed
  muster_rebuild:
    step: passed
    image: "{{ muster_rebuild_image }}"
    previous: "{{ muster_rebuild_committed.previous }}"
    report: "{{ muster_rebuild_checked.report }}"

- name: Report
  ansible.builtin.debug:
    msg: The head is on {{ muster_rebuild_name }} ({{ muster_rebuild_image[:12] }}). {{ muster_rebuild_checked.report }}
