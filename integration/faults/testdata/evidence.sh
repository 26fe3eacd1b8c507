cd /home
attempt=${SLURM_RESTART_COUNT:-0}
exec 9>>"locks/$SLURM_JOB_ID.$attempt"
flock --shared 9
say() { echo "$1 $SLURM_JOB_ID $((attempt + 1)) $SLURMD_NODENAME $(date +%s%N) ${2:-0}" >>evidence; }
