#!/bin/sh
#SBATCH --array=1-3%1 --output=all.out --open-mode=append
echo line
