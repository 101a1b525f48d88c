# What every machine has.
release: trixie
packages:
  - chrony
  - dbus
  - iproute2
  - less
  - openssh-server
  - procps
  - systemd-sysv
  - tzdata
roles:
  - muster_runtime
