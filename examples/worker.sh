#!/bin/sh
# A worker that finishes its current job when it is told to stop.
trap 'stopping=1' TERM INT
job=0
while [ -z "$stopping" ]; do
	job=$((job + 1))
	echo "job $job started"
	sleep 1.5
	echo "job $job saved"
done
echo "stopped cleanly"
