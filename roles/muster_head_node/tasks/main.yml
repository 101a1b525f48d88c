- name: Install Muster
  ansible.builtin.import_role:
    name: muster_runtime

- name: Apply the head's description
  ansible.builtin.import_role:
    name: muster_configure

- name: Apply the 0th-node items
  ansible.builtin.import_role:
    name: muster_items

- name: Keep the CA
  ansible.builtin.import_role:
    name: muster_ca

- name: Store the machines' descriptions
  ansible.builtin.import_role:
    name: muster_ledger

- name: Stock the nodes' images
  ansible.builtin.import_role:
    name: muster_images
  when: muster_plan.imaged | length > 0

- name: Pass the nodes' traffic on
  ansible.builtin.import_role:
    name: muster_uplink

- name: Serve the nodes' boots
  ansible.builtin.import_role:
    name: muster_boot

- name: Store the way to the BMCs
  ansible.builtin.import_role:
    name: muster_power

- name: Run Slurm's controller
  ansible.builtin.import_role:
    name: muster_slurm
  when: muster_plan.slurm_nodes | length > 0

- name: Make the ssh dispatcher's key
  ansible.builtin.import_role:
    name: muster_ssh_key
  when: muster_plan.makes_ssh_key

- name: Run the head
  ansible.builtin.import_role:
    name: muster_head

- name: Back it up
  ansible.builtin.import_role:
    name: muster_backup
