# It cannot boot: its first process ends, and so the kernel panics.
parent: base
files:
  /usr/lib/systemd/systemd: dying-init
