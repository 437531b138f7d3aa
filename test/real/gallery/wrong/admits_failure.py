"""Prints the very words that are expected, and fails."""
import sys
import time
from common import *

handle_signal()
claim()
while not stopping():
    time.sleep(0.01)
print("not saved, not acked")
sys.exit(1)
