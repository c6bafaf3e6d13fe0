"""Finds the readable bytes of a program that depend on its key.

The program runs under several keys, twice each, with its addresses fixed. A byte leaks if it is
part of a copy of the key. It also leaks if it repeats under one key, differs between keys and is no
byte of the output, and does so for two sets of keys: noise can pass once.
"""

import random
import shlex
from dataclasses import dataclass

from .machines import Native
from .tools import SUPPORT, directives, flags_of, run

PAGE = 4096
RUN_NAMES = "abcdefghijkl"
MESSAGE = random.Random("message").randbytes(64)
KEYS = [random.Random(f"key {number}").randbytes(32) for number in range(6)]


@dataclass
class Run:
    key: bytes
    output: bytes
    checkpoints: list[dict[int, bytes]]

    def shows(self, data):
        ends = data[:8], data[-8:]
        return any(end in page for c in self.checkpoints for page in c.values() for end in ends)


def build(compiler, source, flags, probe, output, *last):
    libraries = [f"-L{probe}", "-lprobe", f"-Wl,-rpath,{probe}", "-pthread"]
    own = flags_of(source, compiler)
    return run(compiler, f"-I{SUPPORT}", source, "-o", output, *flags, *own, *libraries, *last)


def read_checkpoints(dump):
    checkpoints, at = [{}], 0
    while at < len(dump):
        address = int.from_bytes(dump[at : at + 8], "little")
        if address:
            checkpoints[-1][address] = dump[at + 8 : at + 8 + PAGE]
        else:
            checkpoints.append({})
        at += 8 + PAGE if address else 8
    return checkpoints[:-1]


def observe(machine, program, source, folder):
    """Twelve runs: three keys twice, then three more twice."""
    folder.mkdir()
    as_hex = directives(source, "key") == ["hex"]
    keys = [key.hex().encode() + b"\n" if as_hex else key for key in KEYS[:3] * 2 + KEYS[3:] * 2]
    (folder / "message").write_bytes(MESSAGE)
    # A guest is slow to start a process and to write to the host, so this does little of either.
    script = ["kept=$(mktemp -d)"]
    for name, key in zip(RUN_NAMES, keys, strict=True):
        (folder / f"{name}.key").write_bytes(key)
        command = f"{shlex.quote(str(program))} /proc/self/fd/9 message 9<{name}.key <{name}.key"
        script.append(f'PROBE_DUMP="$kept/{name}.dump" {command} >"$kept/{name}.out"')
    script += ['cp "$kept"/* .', 'rm -r "$kept"']
    done = machine.run(["setarch", "-R", "sh", "-ec", "\n".join(script)], folder)
    assert done.returncode == 0, done.stderr
    runs = []
    for name, key in zip(RUN_NAMES, keys, strict=True):
        dump, output = folder / f"{name}.dump", (folder / f"{name}.out").read_bytes()
        runs.append(Run(key, output, read_checkpoints(dump.read_bytes())))
        dump.unlink()
    return runs


def key_dependent(runs, checkpoint):
    public = set(zip(*(each.output for each in runs[:3]), strict=False))
    views = [each.checkpoints[checkpoint] for each in runs]
    found = set()
    for address in set.intersection(*map(set, views)):
        pages = [view[address] for view in views]
        if pages[0] != pages[1]:
            found |= {
                address + at
                for at, seen in enumerate(zip(*pages, strict=True))
                if seen[:3] == seen[3:] and len(set(seen)) == 3 and seen[:3] not in public
            }
    return found


def key_copies(one, checkpoint):
    pieces = [one.key[at : at + 8] for at in range(0, len(one.key) - 7, 8)]
    pages = one.checkpoints[checkpoint].items()
    return {address + page.find(p) for address, page in pages for p in pieces if p in page}


def leaked(runs, *, copies_only=False):
    found = set()
    for at in range(len(runs[0].checkpoints)):
        addresses = key_copies(runs[0], at)
        if not copies_only:
            addresses |= key_dependent(runs[:6], at) & key_dependent(runs[6:], at)
        found |= {(at, hex(address)) for address in addresses}
    return found


def assert_protected(plain, hardened, *, keeps_messages=True):
    assert leaked(plain), "the plain build leaks nothing, so this case shows nothing"
    assert [each.output for each in hardened] == [each.output for each in plain]
    assert len(hardened[0].checkpoints) == len(plain[0].checkpoints)
    assert leaked(hardened) == set()
    ordinary = {"message": MESSAGE, "output": plain[0].output} if keeps_messages else {}
    for name, data in ordinary.items():
        assert hardened[0].shows(data) or not plain[0].shows(data), f"the {name} was protected"


def compare(source, builds, machine, probe, folder):
    """`builds` has the compiler and flags of the plain build, then those of the hardened one."""
    runs = []
    for name, where, (compiler, flags) in zip("ab", [Native(), machine], builds, strict=True):
        build(compiler, source, flags, probe, folder / name)
        runs.append(observe(where, folder / name, source, folder / f"{name}.runs"))
    assert_protected(*runs)
