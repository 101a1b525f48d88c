# Where users log in and submit, and what the nodes boot from.
parent: base
packages:
  - dnsmasq-base
  - ipmitool
  - ipxe
  - nano
  - nftables
  - rsync
  - tcsh
roles:
  - muster_runtime  # again, for the libraries that only a head has
