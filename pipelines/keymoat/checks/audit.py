"""`keymoat audit`: collects what an audit build lets through, and proposes the rules that it lacks.

runtime/signals/audit.c describes the records, and the signal that has a system call tried again.
"""

import errno
import re
import signal
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..support.errors import fail
from ..support.terminal import count_of, printable, say
from ..tracing import ptrace, system_calls
from ..tracing.images import AddressSpace, Image, Line
from ..tracing.processes import Process
from ..tracing.ptrace import SystemCall
from ..tracing.tracer import Observer, Thread, Tracer

_LOG_DESCRIPTOR = -0x6B6D % (1 << 64)
_FORMAT = "1"
_MOST_RECORD_BYTES = 4096
# System calls that fill a buffer. Taking any other for a read errs on the side of protection.
_FILLS = re.compile(r"p?readv?\d*|recv.*|getrandom|getdents.*")
_ASSEMBLY = (".S", ".s", ".asm")


@dataclass(frozen=True)
class Access:
    verb: str
    buffer: str
    # The outside code that made the access, if it was not the line's own.
    outside: str
    line: Line | None

    def __str__(self) -> str:
        if not self.line:
            return f"{self.outside} {self.verb} {self.buffer}, and no hardened code called it"
        who = (
            f"{self.outside}, called by {self.line.function},"
            if self.outside
            else self.line.function
        )
        return f"{self.line.file}:{self.line.number}: {who} {self.verb} {self.buffer}"

    @property
    def rule(self) -> str | None:
        name = Path(self.line.file).name if self.line else ""
        if not self.line or not name.isprintable() or re.search(r'["\\]', name):
            return None
        by = "call" if self.outside else "code"
        return f'{self.verb}_secret_at("{name}", {self.line.number}, "{by}").'


class Log(Observer):
    def __init__(self) -> None:
        self.accesses: Counter[Access] = Counter()
        self.units: set[Image] = set()
        self._audited: set[Process] = set()
        self._failed_calls: dict[int, str] = {}
        self._known: dict[tuple[Process, str, str], Access] = {}

    def on_fork(self, parent: Process, child: Process) -> None:
        if parent in self._audited:
            self._audited.add(child)

    def on_return(self, thread: Thread, call: SystemCall, result: int) -> None:
        if call.arguments[0] == _LOG_DESCRIPTOR and call.number == system_calls.numbers()["write"]:
            record = thread.process.read(
                call.arguments[1], min(call.arguments[2], _MOST_RECORD_BYTES)
            )
            self._on_record(thread, record.decode(errors="replace"))
            ptrace.set_register(thread.tid, "rax", 0)
        elif result == -errno.EFAULT and thread.process in self._audited:
            self._failed_calls[thread.tid] = system_calls.name_of(call.number)
            ptrace.queue_signal(
                thread.process.pid, thread.tid, signal.SIGTRAP, errno.EFAULT, call.number
            )

    def _on_record(self, thread: Thread, record: str) -> None:
        if not re.fullmatch(rf"{_FORMAT}\t\w+\t[^\t]*(\t0x[0-9a-f]+)+", record):
            raise fail("another version of keymoat made this audit build", thread.process.program)
        _, operation, buffer, *frames = record.split("\t")
        if operation == "start":
            self._audited.add(thread.process)
            found = AddressSpace(thread.process.mappings()).locate(int(frames[0], 16))
            self.units |= {found[0]} if found else set()
            return
        failed_call = self._failed_calls.get(thread.tid, "") if operation == "efault" else ""
        key = thread.process, record, failed_call
        if key not in self._known:
            outside, line = self._blame(thread.process, [int(each, 16) for each in frames])
            is_write = operation == "write" or _FILLS.fullmatch(failed_call)
            outside = f"the system call {failed_call} (EFAULT)" if failed_call else outside
            self._known[key] = Access(
                "writes" if is_write else "reads", buffer or "a protected buffer", outside, line
            )
        if not self.accesses[self._known[key]]:
            say(printable(str(self._known[key])))
        self.accesses[self._known[key]] += 1

    def _blame(self, process: Process, frames: Sequence[int]) -> tuple[str, Line | None]:
        """The outermost outside code, and the line of hardened code that called it."""
        space, outside = AddressSpace(process.mappings()), ""
        for depth, address in enumerate(frames):
            found = space.locate(address - (depth > 0))
            if not found:
                outside = f"code at {address:#x}"
                continue
            image, code = found
            line = image.line_at(code) if image in self.units else None
            if line and not line.file.endswith(_ASSEMBLY):
                return outside, line
            symbol = image.symbol_at(code)
            outside = f"{symbol.name if symbol else 'code'} in {image.path.name}"
        first = space.locate(frames[0])
        return first[0].describe_code(first[1]) if first else outside, None

    def proposal(self) -> str | None:
        evidence: dict[str, list[str]] = {}
        for access, times in self.accesses.items():
            if access.rule:
                comment = printable(f"// {access} ({count_of(times, 'time')})")
                evidence.setdefault(access.rule, []).append(comment)
        entries = [
            "\n".join([*sorted(comments), rule]) for rule, comments in sorted(evidence.items())
        ]
        header = (
            "// Proposed by `keymoat audit`. Each fact opens the key for one line, so make\n"
            "// sure that the line is meant to handle the secret. To accept them, link with\n"
            "// --keymoat-rules=THIS_FILE.\nrules_format(1)."
        )
        return "\n\n".join([header, *entries]) + "\n" if entries else None


def run_audit(command: Sequence[str], files: Mapping[int, int]) -> tuple[Log, int]:
    """Waits for all that the command starts. Ctrl-C goes to those, and the log is kept."""
    tracer, log = Tracer(), Log()
    tracer.observers.append(log)
    with tracer.started(command, files, fixed_addresses=False):
        before = signal.signal(signal.SIGINT, signal.SIG_IGN)
        try:
            tracer.follow(outlive_command=True)
        finally:
            signal.signal(signal.SIGINT, before)
    if not log.units:
        cause = "it ran no audit build; link with --keymoat-audit, or use `keymoat harden --audit`"
        raise fail(cause, command[0])
    return log, tracer.status or 0
