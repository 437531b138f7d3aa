"""A long-running worker with no signal handler: drainit --holds -- python3 worker.py"""
import itertools
import os
import socket
import time

address = os.environ["DRAINIT_HOLD_SOCKET"]
connection = socket.socket(socket.AF_UNIX)
connection.connect("\0" + address[1:] if address.startswith("@") else address)
replies = connection.makefile()


def ask(request):
    connection.sendall(request + b"\n")
    reply = replies.readline().strip()
    if reply not in ("ok", "stopping"):
        raise RuntimeError(f"drainit answered {reply!r}")
    return reply == "ok"


for unit in itertools.count(1):
    if not ask(b"hold"):
        break
    print(f"unit {unit} started", flush=True)
    time.sleep(0.5)
    print(f"unit {unit} finished", flush=True)
    ask(b"release")
