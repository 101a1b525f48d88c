- name: Destroy
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Remove the lab
      ansible.builtin.command: muster lab down
      changed_when: true
