"""Releases its hold before it has acknowledged the job."""
import time
from common import *

holds = Holds()
while holds.ask("hold") == "ok":
    job = claim()
    save(job)
    holds.ask("release")
    time.sleep(2)
    ack(job)
