muster_users_accounts: "{{ muster_users | default([]) | muster_read_as('muster_users') }}"
