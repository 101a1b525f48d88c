argument_specs:
  main:
    short_description: Run the boot service on the head, and dnsmasq where nodes boot from it
    options:
      muster_boot_serves:
        description: Whether to run dnsmasq. A cluster of adopted machines with no uplink has no use for it.
        type: bool
