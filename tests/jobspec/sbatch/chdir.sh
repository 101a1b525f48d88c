#!/bin/sh
#SBATCH --chdir=work --output=here.out
echo "${PWD#"$SLURM_SUBMIT_DIR"}"
