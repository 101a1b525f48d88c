name: smoke-gromacs
command: sh prepare.sh && sh simulate.sh gmx -quiet mdrun -nt 1
inputs: [prepare.sh, quietly.sh, simulate.sh, water.mdp, water.top]
outputs: []
env:
  SMOKE_NEEDS: gromacs
  SMOKE_SPEED: ns/day
