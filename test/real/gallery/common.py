"""What the gallery's Python workers share: an endless queue, and a store in the working directory."""
import os
import signal
import socket
import time
import uuid

signals = []


def handle_signal():
    signal.signal(signal.SIGTERM, lambda number, _: signals.append(number))


def stopping():
    return bool(signals)


def append(name, job):
    with open(name, "a") as file:
        file.write(job + "\n")


def pop(wait=0):
    """Blocks, signal or no signal, and then takes a job off the queue for good."""
    time.sleep(wait)
    job = uuid.uuid4().hex[:8]
    append("taken", job)
    return job


def claim(wait=0):
    job = pop(wait)
    print(f"claimed {job}")
    return job


def compute(seconds=0.03):
    """Keeps a core busy."""
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        pass


def save(job):
    append("stored", job)
    print(f"saved {job}")


def ack(job):
    print(f"acked {job}")


def finish(job):
    compute()
    save(job)
    ack(job)


class Holds:
    def __init__(self):
        address = os.environ["DRAINIT_HOLD_SOCKET"]
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.connect("\0" + address[1:] if address.startswith("@") else address)
        self.replies = self.socket.makefile()

    def ask(self, request):
        self.socket.sendall(request.encode() + b"\n")
        return self.replies.readline().strip()
