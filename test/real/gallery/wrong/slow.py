"""Takes as many seconds to stop as its argument says."""
import sys
import time
from common import *

handle_signal()
job = claim()
while not stopping():
    time.sleep(0.01)
time.sleep(float(sys.argv[1]))
save(job)
ack(job)
