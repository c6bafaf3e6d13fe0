"""Usage: python_host.py LIBRARY. CPython's handlers all ask for the alternate stack."""

import ctypes
import faulthandler
import signal
import sys
from concurrent.futures import ThreadPoolExecutor

faulthandler.enable()
ticks = []
signal.signal(signal.SIGALRM, lambda *_: ticks.append(1))
library = ctypes.CDLL(sys.argv[1])
assert library.sealer_start()
signal.setitimer(signal.ITIMER_REAL, 0.001, 0.001)
while len(ticks) < 20:
    assert library.sealer_work(200000)
with ThreadPoolExecutor(3) as pool:
    while len(ticks) < 40:
        assert all([library.sealer_work(200000), *pool.map(library.sealer_work, [200000] * 3)])
signal.setitimer(signal.ITIMER_REAL, 0)
print("exposed:", library.sealer_is_exposed())
