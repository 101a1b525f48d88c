- name: Create
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Start the lab, with the scenario's own images in reach
      ansible.builtin.command:
        cmd: muster lab up {{ lookup('ansible.builtin.env', 'MUSTER_LAB_OPTIONS') }}
        chdir: "{{ lookup('ansible.builtin.env', 'MOLECULE_SCENARIO_DIRECTORY') }}"
      changed_when: true
