# A good successor.
parent: base
files:
  /etc/motd: motd
