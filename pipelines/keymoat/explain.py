"""`keymoat explain`: why a buffer or a line is secret, or why it is public; where domains meet."""

import re
from collections.abc import Callable
from pathlib import Path, PurePosixPath

from .analysis import holds_results
from .errors import fail
from .relations import read_derived, read_facts
from .trails import Stop, Trails

_RELEASES = {
    "mxor_tag": "it is tagged mxor, as plaintext or ciphertext",
    "public_tag": "it is tagged public",
    "cancelled": "every secret stored in it is mixed with a message, and it feeds no cipher again",
    "length": "only a length is taken from a secret there",
    "verdict": "only a verdict is taken from a secret there",
    "emitted": "the program writes a secret out there",
    "bookkeeping": "it is what an allocator keeps beside a block",
    "granted_library": "the link grants that library access to secrets",
    "caller_memory": "it is memory that outside code must read",
    "unmodelled_call": "a secret is allowed to reach code with no model there",
}

_MEETINGS = {
    "mixed": "data of '{domain}' and of '{other}' is combined here, in {function}",
    "shared": "'{name}' holds data of both '{domain}' and '{other}'",
    "derived": "'{name}' starts '{domain}', from data of '{other}'",
}

# Whether a file, line, function and name are what the user asked about.
_Question = Callable[[str, int, str, str], bool]


def _is_file(path: str, asked: str) -> bool:
    parts = PurePosixPath(asked).parts
    return PurePosixPath(path).parts[-len(parts) :] == parts


def _question(subject: str) -> _Question:
    if found := re.fullmatch(r"(.+):(\d+)", subject):
        return lambda file, line, _function, _name: (
            line == int(found[2]) and _is_file(file, found[1])
        )
    scope, _, wanted = subject.rpartition(":")
    return lambda _file, _line, function, name: name == wanted and scope in ("", function)


def _exists(facts: Path, is_asked: _Question) -> bool:
    if any(is_asked("", -1, row[0], row[1]) for row in read_facts(facts, "source_variable")):
        return True
    files = {row[0]: row[1] for row in read_facts(facts, "source_file")}
    lines = {(file, line) for _, file, line in read_facts(facts, "source_line")}
    return any(is_asked(files[file], int(line), "", "") for file, line in lines)


def _show(chain: list[Stop]) -> str:
    width = max(len(stop.place) for stop in chain)
    steps = (f"  {s.place:{width}}  {s.what}{s.function and f'  (in {s.function})'}" for s in chain)
    return "\n".join(steps)


def _secret_answers(trails: Trails, is_asked: _Question) -> list[str]:
    """One chain for each buffer that is meant; or, if none is, one for the nearest step."""
    asked = {n: s for n, s in trails.stops.items() if is_asked(s.file, s.line, s.function, s.what)}
    is_divided = len(trails.domains_of(trails.stops)) > 1
    buffers: dict[Stop, list[int]] = {}
    for number, stop in asked.items():
        if stop.kind == "buffer":
            buffers.setdefault(stop, []).append(number)
    goals = [
        (f"{s.place}: '{s.what}' is secret" + (domain and f" in '{domain}'"), numbers, domain)
        for s, numbers in sorted(buffers.items())
        for domain in (sorted(trails.domains_of(numbers)) if is_divided else [""])
    ]
    goals = goals or [("a secret gets there", list(asked), "")]
    chains = ((title, trails.shortest(numbers, domain)) for title, numbers, domain in goals)
    return [f"{title}:\n{_show(chain)}" for title, chain in chains if chain]


def _meetings(derived: Path, is_asked: _Question, subject: str) -> list[str]:
    rows = sorted(read_derived(derived, "domain_meetings"), key=lambda r: (r[0], int(r[1]), r[2:]))
    return [
        f"{file}:{line}: "
        + _MEETINGS[reason].format(function=function, name=name, domain=domain, other=other)
        for file, line, function, name, domain, other, reason in rows
        if is_asked(file, int(line), function, name) or subject in (domain, other)
    ]


def explain(directory: Path, subject: str) -> str:
    """`subject` is NAME, FUNCTION:NAME, FILE:LINE or DOMAIN."""
    if not holds_results(directory):
        raise fail("this folder holds no results of keymoat", directory)
    is_asked = _question(subject)
    trails = Trails(directory / "derived")
    answers = _secret_answers(trails, is_asked) + _meetings(
        directory / "derived", is_asked, subject
    )
    if not answers and subject in trails.domains_of(trails.stops):
        answers.append(f"the domain '{subject}' meets no other")
    for file, line, function, name, reason in sorted(
        read_derived(directory / "derived", "declassified")
    ):
        if is_asked(file, int(line), function, name):
            what = f"'{name}'" if name else "it"
            answers.append(f"{file}:{line}: {what} is public: {_RELEASES[reason]}")
    if answers:
        return "\n".join(answers)
    if not _exists(directory / "facts", is_asked):
        raise fail(f"the program has no variable or line of code {subject!r}", directory)
    return f"{subject} is public: no data flows there from a tagged secret or its origins"
