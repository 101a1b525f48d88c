- name: Verify
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Run the scenario's tests
      ansible.builtin.command:
        argv:
          - pytest
          - --verbose
          - --durations=5
          - --timeout=900
          - -m
          - "{{ 'not long' if lookup('ansible.builtin.env', 'MUSTER_SHORT') else '' }}"
          - "{{ lookup('ansible.builtin.env', 'MOLECULE_SCENARIO_DIRECTORY') }}/tests"
        chdir: "{{ playbook_dir }}/.."
      register: verification
      changed_when: false

    - name: Show what they found
      ansible.builtin.debug:
        msg: "{{ verification.stdout }}"
