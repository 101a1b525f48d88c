parent: compute
files:
  /usr/bin/gmx: crashing-gmx
