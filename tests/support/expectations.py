"""Checks the `// expect: ...` comments of a C file against its relations."""

import re
from pathlib import Path

from .tools import relation

RELATIONS = {
    "secret": "secret_buffers",
    "crypto": "crypto_operations",
    "declassified": "declassified",
    "gate": "gates",
    "meeting": "domain_meetings",
    "clone": "clones",
    "unmodelled": "unmodelled_calls",
    "unresolved": "unresolved",
}


def expectations(source):
    for line, text in enumerate(source.read_text().splitlines(), 1):
        if found := re.search(r"// expect: (.*)", text):
            yield from ((line, claim.split()) for claim in found[1].split(","))


def check_expectations(source, results):
    """A claim is a relation, then values that one of its rows for that line has.

    `no` before it negates it, and `public` is short for `no secret`.
    """
    for line, claim in expectations(source):
        words = ["no", "secret", *claim[1:]] if claim[0] == "public" else claim
        negated = words[0] == "no"
        kind, *values = words[negated:]
        rows = [
            row
            for row in relation(results, RELATIONS[kind])
            if Path(row["file"]).name == source.name and int(row["line"]) == line
        ]
        holds = any(set(values) <= set(row.values()) for row in rows)
        assert holds != negated, f"{source.name}:{line}: expected {' '.join(claim)}, found {rows}"
