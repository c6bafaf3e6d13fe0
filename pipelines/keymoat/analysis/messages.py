"""The errors and warnings of an analysis, and a draft of the models that it lacks."""

from collections import defaultdict
from pathlib import Path

from ..formats.relations import read_derived
from ..review.trails import Trails, in_one_line
from ..support.terminal import count_of

_OTHER_CALLS_SHOWN = 5
_DRAFT_HEADER = """\
// Drafted by keymoat, from the calls alone. A wrong model can leave a secret readable, so each fact
// is still a comment. Copy this file, keep the facts that are true, and link with
// --keymoat-rules=COPY. docs/rules.md has the other kinds of fact.
rules_format(1).
"""


def _other_calls(places: list[str]) -> list[str]:
    shown, hidden = places[:_OTHER_CALLS_SHOWN], len(places) - _OTHER_CALLS_SHOWN
    more = f" and {count_of(hidden, 'more line')}" if hidden > 0 else ""
    return [f"  a secret reaches it at {', '.join(shown)}{more} too"] if places else []


def messages(derived: Path) -> tuple[list[str], list[str]]:
    """Errors and warnings, in the order of the source. A missing model gets one for all calls."""
    rows = sorted(read_derived(derived, "diagnostic"), key=lambda r: (r[1], int(r[2]), r[3:]))
    trails = Trails(derived) if any(row[5] != "0" for row in rows) else None
    lacking = {row[0]: row[1] for row in read_derived(derived, "about_missing_model")}
    groups = defaultdict(list)
    for row in rows:
        severity, file, line, cause, *_ = row
        groups[severity, lacking.get(cause) or f"{file}:{line} {cause}"].append(row)
    found: dict[str, list[str]] = {"error": [], "warning": []}
    for (severity, file, line, cause, advice, subject), *others in groups.values():
        place = f"{file}:{line}" if file else "keymoat"
        lines = [f"{place}: {severity}: {cause}"]
        if chain := trails and trails.shortest([int(subject)]):
            lines.append(f"  secret because: {in_one_line(chain)}")
        places = dict.fromkeys(f"{row[1]}:{row[2]}" for row in others if row[1])
        lines += _other_calls([each for each in places if each != place])
        found[severity].append("\n".join([*lines, *([f"  {advice}"] if advice else [])]))
    return found["error"], found["warning"]


def _draft(function: str, ports: dict[str, list[str]]) -> str:
    secrets = ports["secret"] or ports["buffer"]
    results = [port for port in ports["result"] if port == "$Result()"]
    outputs = [*ports["buffer"], *ports["result"]]
    facts = [
        f'derives("{function}", {to}, {port}).' for to in outputs for port in secrets if to != port
    ]
    if "$Returned()" in ports["result"]:
        facts.append(f'allocates("{function}", $Result()).')
    alone = f'compares("{function}").' if results else f'no_effect("{function}").'
    lines = [f"{function} is given a secret at {', '.join(secrets)}."]
    lines += ["What it may write, and from what:", *facts, "Or, if it writes nothing:"] * bool(
        facts
    )
    return "".join(f"// {line}\n" for line in [*lines, alone])


def drafted_models(derived: Path) -> str | None:
    ports: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for function, port, role in sorted(read_derived(derived, "unmodelled_port")):
        if function.isidentifier():
            ports[function][role].append(port)
    return "\n".join([_DRAFT_HEADER, *map(_draft, ports, ports.values())]) if ports else None
