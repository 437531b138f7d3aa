# One job and no handler, for a loop that never signals it.
echo $$ >> taken
echo "claimed $$"
sleep 0.05
echo $$ >> stored
echo "saved $$"
echo "acked $$"
