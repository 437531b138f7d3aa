"""Dies of the signal in the middle of a job."""
import time
from common import *

while True:
    job = claim()
    time.sleep(60)
    finish(job)
