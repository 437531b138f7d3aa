"""Has no handler, and holds each job from before its claim to after its ack."""
import time
from common import *

holds = Holds()
while holds.ask("hold") == "ok":
    finish(claim())
    holds.ask("release")
    time.sleep(0.03)
