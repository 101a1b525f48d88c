# Makes md.tpr, the input for a small box of water.
set -eu
. ./quietly.sh

quietly gmx -quiet genconf -f /usr/share/gromacs/top/spc216.gro -nbox 2 1 1 -o water.gro
quietly gmx -quiet grompp -f water.mdp -c water.gro -p water.top -o md.tpr
