"""Looks for the signal after the pop, and drops the job. Only a stop between jobs shows it."""
import time
from common import *

handle_signal()
while not stopping():
    job = claim(wait=0.15)
    if stopping():
        break
    time.sleep(0.3)
    finish(job)
