- name: See which images the head's disk holds
  muster_survey:
  register: muster_rebuild_survey

- name: Make sure that a head on Debian would lose nothing on an image
  muster_rebuild:
    step: inspect
    machine: "{{ muster_rebuild_machine }}"
    cluster: "{{ muster_plan.cluster }}"
    network_files: "{{ muster_rebuild_items.network | list }}"
  when: not muster_rebuild_survey.found.on_image

- name: Build the head's image, with the packages among its items
  muster_images:
    wanted: ["{{ muster_head_to_image | default(muster_rebuild_machine.image) }}"]
    packages: "{{ muster_rebuild_items.package }}"
  register: muster_rebuild_images

- name: Stop if the head has it already
  when:
    - muster_rebuild_disk.current | default('') == muster_rebuild_disk.booted | default('') == muster_rebuild_image
    - not muster_rebuild_restores
  block:
    - name: Say so
      ansible.builtin.debug:
        msg: The head is on {{ muster_rebuild_name }} ({{ muster_rebuild_image[:12] }}) already.
      when: not muster_rebuild_optional

    - name: End here
      ansible.builtin.meta: end_host

- name: Ask the gate
  muster_gate:
    images: "{{ {inventory_hostname: muster_rebuild_image} }}"
    retry_rejected: "{{ muster_retry_rejected | default(false) | muster_read_as('muster_retry_rejected') }}"
  register: muster_rebuild_gate
  when: not muster_rebuild_restores

- name: Have the reboot confirmed
  muster_confirm:
    question: >-
      This reboots the head from {{ (muster_rebuild_disk.current | default('Debian', true))[:12] }}
      into {{ muster_rebuild_name }} ({{ muster_rebuild_image[:12] }}). Tasks run on, and users are logged out.
    given: "{{ muster_rebuild_restores or muster_yes | default(false) | muster_read_as('muster_yes') }}"
  register: muster_rebuild_answer
  when: muster_rebuild_gate.refused | default({}) | length == 0

- name: Leave the head as it is
  when: not muster_rebuild_answer.confirmed | default(false)
  block:
    - name: Say why
      ansible.builtin.debug:
        msg: >-
          The head is not on {{ muster_rebuild_name }} ({{ muster_rebuild_image[:12] }}):
          {{ muster_rebuild_gate.refused[inventory_hostname] | default('`muster rebuild-head --yes` would reboot it') }}.
      failed_when: not (muster_rebuild_optional or ansible_check_mode)

    - name: End here
      ansible.builtin.meta: end_host

- name: Give Debian's disk and boot loader what they need to start an image
  ansible.builtin.include_tasks: first_move.yml
  when: not muster_rebuild_survey.found.on_image

- name: Try the image
  ansible.builtin.include_tasks: trial.yml
