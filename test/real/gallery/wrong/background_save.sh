# One job, which exits 0 while its save is still under way. Only the first save is slow.
if [ -e warm ]; then delay=0; else delay=60; fi
: > warm
echo "claimed $$"
(sleep $delay; echo "saved $$"; echo "acked $$") &
sleep 0.2
