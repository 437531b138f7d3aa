"""Looks at a stale copy of the flag, and so takes one more job."""
import time
from common import *

handle_signal()
last = False
while not last:
    last = stopping()
    job = claim()
    time.sleep(1)
    finish(job)
