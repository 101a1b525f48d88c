argument_specs:
  main:
    short_description: Take accounts from an LDAP server, through sssd
    options:
      site_sssd_uri:
        description: The server, such as ldaps://ldap.example.org.
        required: true
      site_sssd_authority:
        description: A file on the controller, with the certificate of the CA that vouches for the server.
        type: path
        required: true
      site_sssd_base:
        description: Where to search, such as dc=example,dc=org.
        required: true
      site_sssd_reader:
        description: The DN that machines bind as.
        required: true
      site_sssd_password:
        description: Its password, from Ansible Vault.
        required: true
        no_log: true
