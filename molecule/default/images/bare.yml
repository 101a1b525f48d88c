release: bookworm
packages:
  - openssh-server
  - systemd-sysv
