#!/bin/sh
echo "$SLURM_JOB_NAME on $SLURM_JOB_NUM_NODES node"
echo "errors join the output" >&2
[ "$PWD" = "$SLURM_SUBMIT_DIR" ] && echo "in place" > made.txt
