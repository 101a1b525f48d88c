name: smoke-gromacs-mpi
env:
  SMOKE_NEEDS: gromacs openmpi-bin
steps:
  prepare:  # a step of its own, since every rank must find md.tpr
    command: sh prepare.sh
    inputs: [prepare.sh, quietly.sh, water.mdp, water.top]
    outputs: [md.tpr]
  simulate:
    after: [prepare]
    command: sh simulate.sh mpirun gmx_mpi -quiet mdrun -ntomp 1
    nodes: 2
    ranks: 1
    inputs: [quietly.sh, simulate.sh]
    outputs: []
