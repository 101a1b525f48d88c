- name: Note what went wrong
  ansible.builtin.set_fact:
    muster_rebuild_fault: "'{{ ansible_failed_task.name }}' failed: {{ ansible_failed_result.msg | default('see the log') }}"

# A head that cannot be reached goes back by itself, when the trial's time is up.
- name: Reboot into what the head ran before
  muster_trial:
    step: reboot
    order: "{{ muster_rebuild_way_back }}"

- name: Wait for that boot
  muster_trial:
    step: confirm
    order: "{{ muster_rebuild_way_back }}"

- name: Give the head its former settings, and record the failure
  muster_rebuild:
    step: failed
    image: "{{ muster_rebuild_image }}"
    report: "{{ muster_rebuild_fault }}"
  when: ansible_facts.muster_trial.trouble | length == 0

- name: Report the failure
  ansible.builtin.fail:
    msg: |-
      The head did not pass on {{ muster_rebuild_name }} ({{ muster_rebuild_image[:12] }}). {{ muster_rebuild_fault }}
      {% if ansible_facts.muster_trial.trouble %}
      It has not come back either ({{ ansible_facts.muster_trial.trouble }}). Any reset starts what it ran before.
      {% elif muster_rebuild_restores %}
      It is on its former system, with the backup restored. Run site.yml to start it there.
      {% else %}
      It is back on what it ran before.
      {% endif %}
