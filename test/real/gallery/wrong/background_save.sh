# One job, which exits 0 while its save is still under way.
echo "claimed $$"
(sleep 60; echo "saved $$"; echo "acked $$") &
sleep 0.2
