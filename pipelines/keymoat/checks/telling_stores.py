"""`keymoat verify --stores`: the stores that tell a key to someone who watches encrypted memory.

Such a watcher sees only when a block gets back a content that it has had. A store is *telling* if
that happens under one key and not under another.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from ..support.errors import fail
from ..support.files import scratch
from ..support.terminal import count_of
from ..tracing.breakpoints import Breakpoints
from ..tracing.images import AddressSpace
from ..tracing.stores import stores_of_call
from ..tracing.tracer import Thread, Tracer
from . import runs
from .differences import output_columns
from .runs import Command
from .verify import Key, with_key_file

_SHOWN = 20


@dataclass
class _Trace:
    """A column for each store: its instruction, its content, and which store first left that."""

    code: list[int] = field(default_factory=list)
    contents: list[bytes] = field(default_factory=list)
    firsts: list[int] = field(default_factory=list)
    space: AddressSpace | None = None
    outputs: list[bytes] = field(default_factory=list)


class _FirstCall(Breakpoints):
    def __init__(self, tracer: Tracer, function: str, program: str | None) -> None:
        super().__init__(tracer)
        self.trace = _Trace()
        self._program = program
        self.watch(function, lambda *_: None)

    def pass_breakpoint(self, thread: Thread, address: int) -> None:
        if self.trace.space or self._program not in (None, thread.process.program.name):
            return super().pass_breakpoint(thread, address)
        self.remove_all(thread.process)
        trace, first = self.trace, dict[tuple[int, bytes], int]()
        for time, (code, block, before, after) in enumerate(stores_of_call(thread)):
            first.setdefault((block, before), -time - 1)
            trace.code.append(code)
            trace.contents.append(after)
            trace.firsts.append(first.setdefault((block, after), time))
        trace.space = AddressSpace(thread.process.mappings())
        return None


def _trace(command: Command, function: str) -> _Trace:
    tracer = Tracer()
    call = _FirstCall(tracer, function, command.program)
    tracer.observers.append(call)
    call.trace.outputs = runs.follow(command, tracer, None)
    if not call.trace.space:
        why = (
            ""
            if call.found
            else ": no symbol has that name, so it is misspelt, inlined or stripped"
        )
        raise fail(f"{command.program or 'the command'} never called {function}{why}")
    return call.trace


def _shows_only_output(contents: Sequence[bytes], public: set[tuple[int, ...]]) -> bool:
    """A byte of the output may happen to be what was there before."""
    varying = {column for column in zip(*contents, strict=True) if len(set(column)) > 1}
    return bool(varying) and varying <= public


def _where(space: AddressSpace | None, code: int) -> str:
    found = space and space.locate(code)
    return found[0].describe_code(found[1]) if found else f"the code at {code:#x}"


@dataclass(frozen=True)
class Verdict:
    # The number of telling stores at each line.
    lines: Counter[str]
    notes: list[str]
    scope: str

    def report(self, *, in_full: bool) -> str:
        shown = self.lines.most_common(None if in_full else _SHOWN)
        lines = [f"leak: {where}: {count_of(total, 'telling store')}" for where, total in shown]
        if hidden := len(self.lines) - len(shown):
            lines.append(f"and {hidden} more; see them with --full")
        total, places = self.lines.total(), count_of(len(self.lines), "line")
        verdict = f"FAILED: {count_of(total, 'telling store')} in {places}"
        verdict = verdict if total else "passed: no telling store"
        return "\n".join([*lines, *(f"note: {n}" for n in self.notes), f"{verdict} ({self.scope})"])


def _compare(traces: Sequence[_Trace]) -> tuple[Counter[int], int]:
    """The telling stores of each instruction, and how many stores come before the runs part."""
    public, telling = output_columns([each.outputs for each in traces]), Counter[int]()
    columns = zip(*(zip(t.code, t.firsts, t.contents, strict=True) for t in traces), strict=False)
    alike = 0
    for stores in columns:
        code, firsts, contents = zip(*stores, strict=True)
        if len(set(code)) > 1:
            break
        alike += 1
        if len(set(firsts)) > 1 and not _shows_only_output(contents, public):
            telling[code[0]] += 1
    return telling, alike


def verify_stores(command: Command, keys: Sequence[Key], function: str) -> Verdict:
    traces = []
    with scratch() as folder:
        for key in keys:
            (folder / "key").touch(0o600)
            (folder / "key").write_bytes(key.content)
            traces.append(_trace(with_key_file(command, folder / "key"), function))
    telling, alike = _compare(traces)
    first, lines, notes = traces[0], defaultdict[str, int](int), []
    for code, total in telling.items():
        lines[_where(first.space, code)] += total
    if any(len(each.code) > alike for each in traces):
        where = _where(first.space, first.code[alike - 1]) if alike else "its start"
        cause = f"{function} takes different paths after {where}, which a watcher sees too"
        if not lines:
            raise fail(f"{cause}; to compare stores, name a function that runs in constant time")
        notes.append(f"{cause}; later stores were not compared")
    scope = f"{len(keys)} keys, {count_of(len(first.code), 'store')} of {function}"
    return Verdict(Counter(lines), notes, scope)
