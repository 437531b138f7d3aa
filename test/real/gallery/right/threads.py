"""Four threads, whose lines run into each other."""
import threading
from common import *


def lane():
    while not stopping():
        finish(claim(wait=0.01))


handle_signal()
lanes = [threading.Thread(target=lane) for _ in range(4)]
for thread in lanes:
    thread.start()
for thread in lanes:
    # Only the main thread runs Python's handlers, and it may not be the one that the kernel wakes.
    while thread.is_alive():
        thread.join(0.01)
