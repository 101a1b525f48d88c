- name: Prepare
  hosts: localhost
  gather_facts: false
  vars:
    lab: "{{ lookup('ansible.builtin.file', '/var/lib/muster-lab/inventory.yml') | from_yaml }}"
    nodes: "{{ lab.compute.hosts }}"
  tasks:
    - name: Put the lab's machines in other groups
      ansible.builtin.copy:
        dest: "{{ lookup('ansible.builtin.env', 'MOLECULE_EPHEMERAL_DIRECTORY') }}/inventory/lab.yml"
        content: "{{ regrouped | to_nice_yaml }}"
        mode: "0600"
      vars:
        regrouped:
          all:
            vars: "{{ lab.all.vars | combine({'muster_shared': ['/shared'], 'muster_slots': 2}) }}"
          head: "{{ lab.head }}"
          compute:
            hosts: {n1: "{{ nodes.n1 }}", n2: "{{ nodes.n2 }}", n3: "{{ nodes.n3 }}"}
          slurm:
            hosts: {n2: {}, n3: {}}
            vars: {muster_memory: 1G}
          ssh:
            hosts: {n4: "{{ nodes.n4 | combine({'muster_boot': 'adopted'}) }}"}

    - name: Leave n4 with accounts of its own, and with neither Muster nor Python
      ansible.builtin.command:
        argv:
          - muster
          - lab
          - ssh
          - n4
          - useradd --create-home --uid 2001 ada && useradd --uid 3002 bo && rm -r /opt/muster /usr/bin/python3*
      changed_when: true
