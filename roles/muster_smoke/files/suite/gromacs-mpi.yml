name: smoke-gromacs-mpi
command: sh simulate.sh mpirun gmx_mpi -quiet mdrun -ntomp 1
nodes: 2
ranks: 1
inputs: [simulate.sh, water.mdp, water.top]
outputs: []
env:
  SMOKE_NEEDS: gromacs openmpi-bin
