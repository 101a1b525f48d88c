- name: Make the users' accounts
  muster_users:
    users: "{{ muster_users_accounts }}"
  when: muster_users_accounts | length > 0
