# The trap only sets a flag, and the shell runs it between two commands.
trap 'stopping=1' TERM
job=0
while [ -z "$stopping" ]; do
	job=$((job + 1))
	echo "claimed $job"
	sleep 0.05
	echo "saved $job"
	echo "acked $job"
done
