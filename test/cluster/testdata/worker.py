"""A worker that handles SIGTERM alone, and needs 2 s after it."""
import signal
import time

stopping = []
signal.signal(signal.SIGTERM, lambda *_: stopping.append(True))
print("worker ready")
while not stopping:
    time.sleep(0.05)
print("worker got TERM")
time.sleep(2)
print("worker done")
