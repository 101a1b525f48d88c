# The programs are in the image. The password is not: the role site_sssd brings it after boot.
parent: compute
packages:
  - libnss-sss
  - libpam-sss
  - sssd-ldap
