"""Watches every store of a program during its function `watched`, under several keys."""

import random
from dataclasses import dataclass

from keymoat.tracing.breakpoints import Breakpoints
from keymoat.tracing.stores import stores_of_call
from keymoat.tracing.tracer import Tracer

KEYS = [random.Random(f"key {number}").randbytes(32) for number in range(4)]
MESSAGE = random.Random("message").randbytes(64)


@dataclass
class Run:
    output: bytes
    # For each store: its instruction, its block, and that before and after.
    stores: list


class _Watcher(Breakpoints):
    def __init__(self, tracer):
        super().__init__(tracer)
        self.stores = []
        self.watch("watched", lambda *_: None)

    def pass_breakpoint(self, thread, address):
        self.remove_all(thread.process)
        self.stores += stores_of_call(thread)


def observe(program, key, folder):
    (folder / "key").write_bytes(key)
    (folder / "message").write_bytes(MESSAGE)
    tracer = Tracer()
    tracer.observers.append(watcher := _Watcher(tracer))
    # A single step would restart a restartable sequence for ever.
    words = ["env", "-C", str(folder), "GLIBC_TUNABLES=glibc.pthread.rseq=0", str(program)]
    with (
        (folder / "output").open("wb") as output,
        tracer.started([*words, "key", "message"], {1: output.fileno()}, fixed_addresses=True),
    ):
        tracer.follow(outlive_command=False)
    assert tracer.status == 0
    return Run((folder / "output").read_bytes(), watcher.stores)


def plaintext_bytes(runs):
    """Stored bytes that repeat under each key, differ between keys, and are no output."""
    keys = len(KEYS)
    public = set(zip(*(each.output for each in runs[:keys]), strict=True))
    return sum(
        seen[:keys] == seen[keys:] and len(set(seen)) >= 3 and seen[:keys] not in public
        for stores in zip(*(each.stores for each in runs), strict=True)
        if len({each[3] for each in stores}) > 1
        for seen in zip(*(each[3] for each in stores), strict=True)
    )
