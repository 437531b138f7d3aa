"""Drops the job that it has popped before it logs the claim, so its output is faultless."""
import time
from common import *

handle_signal()
while not stopping():
    job = pop(wait=0.15)
    if stopping():
        break
    print(f"claimed {job}")
    time.sleep(0.3)
    finish(job)
