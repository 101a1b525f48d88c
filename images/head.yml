# Where users log in and submit.
parent: base
packages:
  - nano
  - rsync
  - tcsh
roles:
  - muster_runtime  # again, for the libraries that only a head has
