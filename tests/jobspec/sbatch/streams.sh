#!/bin/bash
#SBATCH --job-name="two words"   # a comment
#SBATCH -o %x.%j.out
#SBATCH --error 100%%.err
#SBATCH --input=streams.sh
head -n 1
echo apart >&2
#SBATCH --output=too-late.out
