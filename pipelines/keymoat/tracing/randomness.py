"""Gives a command the same random bytes in each run.

What a program derives from a key and a fresh nonce would otherwise differ between any two runs, and
could not be told from noise.
"""

import hashlib
from contextlib import suppress
from itertools import count

from . import system_calls
from .ptrace import SystemCall
from .tracer import Observer, Thread

_AT_RANDOM = 25
_DEVICES = ("/dev/random", "/dev/urandom")


class RepeatedRandomness(Observer):
    def __init__(self, seed: bytes) -> None:
        self._seed = seed
        self._draws = count()

    def _fill(self, thread: Thread, address: int, size: int) -> None:
        stream = hashlib.shake_256(self._seed + next(self._draws).to_bytes(8, "little"))
        thread.process.write(address, stream.digest(size))

    def on_exec(self, thread: Thread) -> None:
        words = memoryview((thread.process.folder / "auxv").read_bytes()).cast("Q")
        if address := dict(zip(words[::2], words[1::2], strict=True)).get(_AT_RANDOM):
            self._fill(thread, address, 16)

    def on_return(self, thread: Thread, call: SystemCall, result: int) -> None:
        numbers = system_calls.numbers()
        if result > 0 and call.number == numbers["getrandom"]:
            self._fill(thread, call.arguments[0], result)
        elif result > 0 and call.number == numbers["read"]:
            with suppress(OSError):
                source = (thread.process.folder / "fd" / str(call.arguments[0])).readlink()
                if str(source) in _DEVICES:
                    self._fill(thread, call.arguments[1], result)
