#!/bin/sh
# A job that is too long to finish during a stop, so it saves its place:
#   drainit --holds -- drainit hold --notify USR1 -- ./long-job.sh
# A real checkpoint belongs outside the container.
checkpoint=${CHECKPOINT:-/tmp/checkpoint}

# The shell runs a trap between commands, so no step is cut.
trap 'stopping=1' USR1
step=0
[ -s "$checkpoint" ] && read -r step < "$checkpoint"
while [ "$step" -lt "${STEPS:-1000}" ] && [ -z "$stopping" ]; do
	step=$((step + 1))
	echo "step $step started"
	sleep 0.5
done
echo "$step" > "$checkpoint"
echo "saved after step $step"
