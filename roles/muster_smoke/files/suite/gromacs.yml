name: smoke-gromacs
command: sh simulate.sh gmx -quiet mdrun -nt 1
inputs: [simulate.sh, water.mdp, water.top]
outputs: []
env:
  SMOKE_NEEDS: gromacs
  SMOKE_SPEED: ns/day
