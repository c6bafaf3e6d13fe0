"""`keymoat verify`: finds the readable bytes of a command or a process that give a key away."""

import random
import shlex
import string
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from ..support.errors import KeymoatError, fail
from ..support.files import scratch
from ..support.terminal import count_of
from ..tracing import snapshots
from ..tracing.snapshots import Snapshot
from . import runs
from .differences import Comparison, Differences, output_columns
from .findings import Findings
from .places import caller_in
from .runs import Command, Run
from .secrets import Search, Secret, secrets_in
from .stops import Stop

PLACEHOLDER = "{key}"
KEY_FORMATS = ("raw", "hex", "text")
_KEYS = 4
# Noise may pass for a leak in two rounds, so more follow for as long as something does. If there
# is a copy of the key, the verdict is certain, and fewer do.
_LEAST_ROUNDS, _ROUNDS_WITH_A_COPY, _MOST_ROUNDS = 2, 4, 6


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


def verify_process(pid: int, secrets: Sequence[Secret], *, protected: bool = False) -> Findings:
    findings, snapshot = Findings(), snapshots.take_of_running(pid, sees_protected=protected)
    findings.add(f"process {pid}", snapshot, [], Search(secrets).copies(snapshot))
    findings.scope = f"process {pid}, {count_of(len(snapshot.threads), 'thread')}"
    findings.scope += ", protected pages too" if protected else ""
    return findings


def with_key_file(command: Command, file: Path) -> Command:
    words = [word.replace(PLACEHOLDER, str(file)) for word in command.words]
    stdin = file if str(command.stdin) == PLACEHOLDER else command.stdin
    client = command.client and command.client.replace(PLACEHOLDER, shlex.quote(str(file)))
    return replace(command, words=words, stdin=stdin, client=client)


class _Runner:
    """Runs the command with each key in turn, always under the same file name."""

    def __init__(
        self, command: Command, keys: Sequence[Key], secrets: Sequence[Secret], folder: Path
    ) -> None:
        self._file = folder / "key"
        self._keys = keys or [Key(b"", [])]
        self.searches = [Search([*key.secrets, *secrets]) for key in self._keys]
        self.count = 0
        self._command = with_key_file(command, self._file)

    def run(self, key: int, wanted: Collection[Stop] | None, *, is_for_names: bool = False) -> Run:
        self._file.touch(0o600)
        self._file.write_bytes(self._keys[key].content)
        self.count += not is_for_names
        return runs.run(self._command, self.searches[key], wanted, with_allocations=is_for_names)

    def round(self, number: int, wanted: Collection[Stop]) -> list[Run]:
        """Each round has another order, so that a counter does not keep step with the keys."""
        order = random.Random(number).sample(range(len(self._keys)), len(self._keys))
        found = {key: self.run(key, wanted) for key in order}
        return [found[key] for key in sorted(found)]


def _differences(
    runner: _Runner, first: Run, keys: int, most_rounds: int
) -> dict[Stop, Differences]:
    """For the stops that recur. Later rounds look only at those where something seems to leak."""
    done = [first, *(runner.run(key, first.snapshots) for key in range(1, keys))]
    comparison = Comparison(keys, output_columns([run.outputs for run in done]))
    found: dict[Stop, Differences] = {}
    wanted = set(first.snapshots)
    for number in range(1, most_rounds):
        wanted = {stop for stop in wanted if all(stop in run.snapshots for run in done)}
        if not wanted and number >= _LEAST_ROUNDS:
            break
        done += runner.round(number, wanted)
        for stop in wanted:
            taken = [run.snapshots[stop] for run in done if stop in run.snapshots]
            found.pop(stop, None)
            found |= {stop: comparison.of(taken)} if len(taken) == len(done) else {}
        wanted = {stop for stop, each in found.items() if each.dependent}
    if not found:
        raise fail("no stop recurs in every run, so the runs cannot be compared")
    return found


def _notes(run: Run, differences: dict[Stop, Differences]) -> list[str]:
    """What the verdict does not cover."""
    notes = [*run.notes]
    if in_gate := sum(snapshot.in_gate for snapshot in run.snapshots.values()):
        notes.append(
            f"at {count_of(in_gate, 'stop')} a thread was in a gate, and its view is left out"
        )
    if differences and (missed := len(run.snapshots) - len(differences)):
        notes.append(
            f"{count_of(missed, 'stop')} did not recur in every run: only copies count there"
        )
    if public := max((each.public for each in differences.values()), default=0):
        notes.append(f"left out as copies of the output: {count_of(public, 'byte')}")
    if noisy := max((each.noisy for each in differences.values()), default=0):
        notes.append(
            f"not judged, for differing between runs with one key: {count_of(noisy, 'byte')}"
        )
    return notes


def _title(number: int, stop: Stop, snapshot: Snapshot) -> str:
    if not stop.callers:
        return stop.event
    caller = caller_in(snapshot)
    return f"stop {number}, {stop.event}" + (caller and f" in {caller}")


def _gather(
    run: Run, differences: dict[Stop, Differences], copies: dict[Stop, dict[range, str]]
) -> Findings:
    findings = Findings()
    for number, (stop, snapshot) in enumerate(run.snapshots.items(), 1):
        dependent = differences.get(stop, Differences()).dependent
        if dependent or copies[stop]:
            findings.add(_title(number, stop, snapshot), snapshot, dependent, copies[stop])
    return findings


def verify_command(command: Command, keys: Sequence[Key], secrets: Sequence[Secret]) -> Findings:
    """With no keys, the command runs once and is only searched for `secrets`."""
    with scratch() as folder:
        runner = _Runner(command, keys, secrets, folder)
        run = runner.run(0, None)
        copies = {stop: runner.searches[0].copies(each) for stop, each in run.snapshots.items()}
        most_rounds = _ROUNDS_WITH_A_COPY if any(copies.values()) else _MOST_ROUNDS
        differences = _differences(runner, run, len(keys), most_rounds) if keys else {}
        findings = _gather(run, differences, copies)
        # Tracing every allocation is slow, so it is done only when there is a block to name. A
        # command that cannot bear it, such as a server with deadlines, still gets its verdict.
        if any(each.place.region in ("heap", "mapping") for each in findings.all()):
            with suppress(KeymoatError):
                for stop, each in runner.run(0, run.snapshots, is_for_names=True).snapshots.items():
                    run.snapshots[stop].blocks = each.blocks
                findings = _gather(run, differences, copies)
    findings.notes = _notes(run, differences)
    times = f"{len(keys)} keys, {runner.count} runs" if keys else "1 run"
    findings.scope = f"{times}, {count_of(len(run.snapshots), 'stop')}"
    return findings
