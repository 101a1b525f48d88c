argument_specs:
  main:
    short_description: Give each user an account with the same uid on every machine
    options:
      muster_users_accounts:
        description: Each has name and uid, and may have groups, shell and ssh_keys. With none, nothing is done.
        type: list
        elements: dict
