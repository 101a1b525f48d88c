# Runs a command, and speaks only if it fails: with GROMACS's own complaint, or else the end of the output.
quietly() {
    "$@" >output 2>&1 && return
    echo "$* ended with status $?:"
    grep -m 1 -A 20 '^Program: ' output || tail -n 20 output
    exit 1
}
