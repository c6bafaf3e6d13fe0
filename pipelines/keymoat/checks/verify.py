"""`keymoat verify`: finds the readable bytes of a command or a process that give a key away."""

import random
import string
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from ..support.errors import KeymoatError, fail
from ..support.files import scratch
from ..support.terminal import count_of
from ..tracing import snapshots
from ..tracing.snapshots import Snapshot
from . import points
from .differences import Differences, compare, output_columns
from .findings import DEPENDS, Findings
from .points import MOST_STOPS, Command, Run, Stop
from .secrets import Search, Secret, secrets_in

PLACEHOLDER = "{key}"
KEY_FORMATS = ("raw", "hex", "text")
_KEYS = 4
# Noise may pass for a leak in two rounds, so more follow for as long as something does.
_LEAST_ROUNDS, _MOST_ROUNDS = 2, 4


@dataclass(frozen=True)
class Key:
    content: bytes
    secrets: list[Secret]


def throwaway_keys(form: str, size: int) -> list[Key]:
    chance = random.Random("keymoat")
    keys = []
    for _ in range(_KEYS):
        letters = "".join(chance.choices(string.ascii_letters + string.digits, k=size))
        secret = letters.encode() if form == "text" else chance.randbytes(size)
        contents = {"raw": secret, "hex": secret.hex().encode() + b"\n", "text": secret + b"\n"}
        keys.append(Key(contents[form], [Secret("the key", secret)]))
    return keys


def read_keys(paths: Sequence[Path]) -> list[Key]:
    contents = [path.read_bytes() for path in paths]
    if len(set(contents)) < max(2, len(paths)):
        raise fail("give --key at least twice, with a different key each time")
    return [
        Key(each, secrets_in(each, "the key", path))
        for each, path in zip(contents, paths, strict=True)
    ]


def _copies(search: Search, snapshot: Snapshot) -> dict[int, str]:
    return {address: f"a copy of {what}" for address, what in search.copies(snapshot).items()}


def verify_process(pid: int, secrets: Sequence[Secret]) -> Findings:
    findings, snapshot = Findings(), snapshots.take_of_running(pid)
    findings.add(f"process {pid}", snapshot, _copies(Search(secrets), snapshot))
    findings.scope = f"process {pid}, {count_of(len(snapshot.stack_pointers), 'thread')}"
    return findings


class _Runner:
    """Runs the command with each key in turn, always under the same file name."""

    def __init__(self, command: Command, keys: Sequence[Key], folder: Path) -> None:
        self._file = folder / "key"
        self._keys = keys
        words = [word.replace(PLACEHOLDER, str(self._file)) for word in command.words]
        stdin = self._file if str(command.stdin) == PLACEHOLDER else command.stdin
        self._command = replace(command, words=words, stdin=stdin)

    def run(self, key: int, *, with_allocations: bool = False) -> Run:
        self._file.touch(0o600)
        self._file.write_bytes(self._keys[key].content if self._keys else b"")
        return points.run(self._command, with_allocations=with_allocations)

    def round(self, number: int) -> list[Run]:
        """Each round has another order, so that a counter does not keep step with the keys."""
        order = random.Random(number).sample(range(len(self._keys)), len(self._keys))
        runs = {key: self.run(key) for key in order}
        return [runs[key] for key in sorted(runs)]


def _differences(rounds: Sequence[Sequence[Run]]) -> dict[Stop, Differences]:
    public = output_columns([run.outputs for run in rounds[0]])
    return {
        stop: compare([[run.snapshots[stop] for run in each] for each in rounds], public)
        for stop in rounds[0][0].snapshots
        if all(stop in run.snapshots for each in rounds for run in each)
    }


def _run_rounds(runner: _Runner) -> tuple[list[list[Run]], dict[Stop, Differences]]:
    rounds = [runner.round(number) for number in range(_LEAST_ROUNDS)]
    differences = _differences(rounds)
    while len(rounds) < _MOST_ROUNDS and any(each.dependent for each in differences.values()):
        rounds.append(runner.round(len(rounds)))
        differences = _differences(rounds)
    return rounds, differences


def _notes(run: Run, differences: dict[Stop, Differences]) -> list[str]:
    """What the verdict does not cover."""
    notes = [
        f"{program} got to {point.text} {times} times, and the first {MOST_STOPS} were checked"
        for (point, program), times in run.times_reached.items()
        if times > MOST_STOPS and not point.occurrence
    ]
    if in_gate := sum(snapshot.in_gate for snapshot in run.snapshots.values()):
        notes.append(
            f"at {count_of(in_gate, 'stop')} a thread was in a gate, and its view is left out"
        )
    if differences and (missed := len(run.snapshots) - len(differences)):
        notes.append(
            f"{count_of(missed, 'stop')} did not recur in every run: only copies count there"
        )
    if public := max((len(each.public) for each in differences.values()), default=0):
        notes.append(f"left out as copies of the output: {count_of(public, 'byte')}")
    if noisy := max((len(each.noisy) for each in differences.values()), default=0):
        notes.append(
            f"not judged, for differing between runs with one key: {count_of(noisy, 'byte')}"
        )
    return notes


def _gather(run: Run, faults: dict[Stop, dict[int, str]], traced: Run | None) -> Findings:
    findings = Findings()
    for stop, snapshot in run.snapshots.items():
        snapshot.blocks = traced.snapshots.get(stop, snapshot).blocks if traced else []
        findings.add(str(stop), snapshot, faults[stop])
    return findings


def verify_command(command: Command, keys: Sequence[Key], secrets: Sequence[Secret]) -> Findings:
    """With no keys, the command runs once and is only searched for `secrets`."""
    with scratch() as folder:
        runner = _Runner(command, keys, folder)
        rounds, differences = _run_rounds(runner) if keys else ([[runner.run(0)]], {})
        run = rounds[0][0]
        if keys and not differences:
            raise fail("no stop recurs in every run, so the runs cannot be compared")
        search = Search([*(keys[0].secrets if keys else []), *secrets])
        faults = {
            stop: dict.fromkeys(differences.get(stop, Differences()).dependent, DEPENDS)
            | _copies(search, snapshot)
            for stop, snapshot in run.snapshots.items()
        }
        findings = _gather(run, faults, None)
        # Tracing every allocation is slow, so it is done only when there is a block to name. A
        # command that cannot bear it, such as a server with deadlines, still gets its verdict.
        if any(each.place.region in ("heap", "mapping") for each in findings.all()):
            with suppress(KeymoatError):
                findings = _gather(run, faults, runner.run(0, with_allocations=True))
    findings.notes = _notes(run, differences)
    runs = f"{len(keys)} keys, {len(keys) * len(rounds)} runs" if keys else "1 run"
    findings.scope = f"{runs}, {count_of(len(run.snapshots), 'stop')}"
    return findings
