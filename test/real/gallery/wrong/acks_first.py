"""Acknowledges a job before its result is safe."""
from common import *

handle_signal()
while not stopping():
    job = claim()
    ack(job)
    compute()
    save(job)
