# What jobs find on a node.
parent: base
packages:
  - gromacs
  - openmpi-bin
  - tcsh
