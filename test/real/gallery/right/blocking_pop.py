"""Cannot cut its wait for a job short, and finishes what the wait hands it."""
from common import *

handle_signal()
while not stopping():
    finish(claim(wait=0.08))
