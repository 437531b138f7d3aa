"""Rests between jobs, and looks for the signal after each rest."""
import time
from common import *

handle_signal()
while not stopping():
    finish(claim())
    time.sleep(0.1)
