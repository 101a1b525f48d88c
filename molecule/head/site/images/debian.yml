# A new machine. A container has no GRUB, so two stand-ins answer for it, and the lab's boot loader does its work.
parent: bare
packages:
  - iproute2
files:
  /usr/sbin/grub-probe: grub-probe
  /usr/sbin/update-grub: update-grub
