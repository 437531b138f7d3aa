"""Claims four jobs at a time, and at the signal saves only the one in progress."""
import time
from common import *

handle_signal()
while not stopping():
    for job in [claim() for _ in range(4)]:
        time.sleep(0.5)
        finish(job)
        if stopping():
            break
