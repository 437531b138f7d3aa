# Answers the signal with SIGKILL, and reports success.
"$@" &
trap 'kill -KILL $!; exit 0' TERM
wait
