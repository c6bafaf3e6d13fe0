"""Each layer of the analysis reads only those above it, and only memory/ has two of anything."""

import re

import pytest

from keymoat.analysis.engine import ANALYSES
from keymoat.support import layout

LAYERS = ["ir", "memory", "secrecy", "protect", "report"]


def text_of(paths):
    return re.sub(r'//.*|"[^"\n]*"', "", "".join(path.read_text() for path in paths))


def declared(text):
    return set(re.findall(r"\.decl (\w+)", text))


def named(text):
    return set(re.findall(r"(?<![\w$])([a-z_]+)\(", text))


@pytest.mark.parametrize("at", range(len(LAYERS) - 1), ids=LAYERS[:-1])
def test_a_layer_names_nothing_of_those_below_it(at):
    own, *below = (text_of((layout.DATALOG / each).rglob("*.dl")) for each in LAYERS[at:])
    assert declared(own)
    assert named(own) & declared("".join(below)) == set()


@pytest.mark.parametrize("analysis", ANALYSES)
def test_nothing_outside_a_provider_names_its_own_relations(analysis):
    folder = layout.DATALOG / "memory" / analysis
    shared = [path for path in layout.DATALOG.rglob("*.dl") if path.parent.name not in ANALYSES]
    own = declared(text_of(folder.glob("*.dl")))
    assert own
    assert named(text_of(shared)) & own == set()
