"""Never has a job."""
import time
from common import *

handle_signal()
print("ready")
while not stopping():
    time.sleep(0.02)
