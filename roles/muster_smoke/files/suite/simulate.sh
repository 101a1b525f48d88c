# Simulates md.tpr with the command in "$@", checks its energy, and prints its speed.
set -eu
. ./quietly.sh
REFERENCE=-21796.3 # kJ/mol of potential energy at the last step
TOLERANCE=0.002    # as a fraction of that

quietly "$@" -deffnm md -notunepme -resethway -pin off
echo Potential | quietly gmx -quiet energy -f md.edr -o energy.xvg

tail -n 1 energy.xvg | awk -v reference=$REFERENCE -v tolerance=$TOLERANCE '
    { good = $2 ~ /^-[0-9]/ && ($2 / reference - 1) ^ 2 <= tolerance ^ 2; energy = $2 }
    END { print "potential energy", energy, "kJ/mol;", good ? "as" : "NOT as", "the reference,", reference; exit !good }'
awk '$1 == "Performance:" { print "speed", $2 }' md.log
