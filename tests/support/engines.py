"""Compares the embedded engine's results with Soufflé's."""

import json
import shutil

import pytest

from keymoat.analysis.budget import Budget
from keymoat.analysis.engine import Engine

needs_souffle = pytest.mark.skipif(not shutil.which("souffle"), reason="souffle is not on PATH")


def rows_by_relation(folder):
    files = (path for path in folder.glob("*.csv") if path.stem != "clones")
    return {path.stem: sorted(path.read_text().splitlines()) for path in files}


def assert_engines_agree(results, temporary, rules=()):
    """`results` came from the embedded engine."""
    analysis = json.loads((results / "summary.json").read_text())["analysis"]
    derived = temporary / "souffle"
    derived.mkdir()
    Engine("souffle", rules, temporary, analysis).run(results / "facts", derived, Budget())
    expected = rows_by_relation(results / "derived")
    assert expected["secret_buffers"]
    assert rows_by_relation(derived) == expected
