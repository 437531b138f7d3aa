"""Ignores the signal."""
import signal
import time
from common import *

signal.signal(signal.SIGTERM, signal.SIG_IGN)
while True:
    finish(claim())
    time.sleep(60)
