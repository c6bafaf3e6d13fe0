"""A layer of the runtime uses only its own symbols, and those of the layers below it."""

import re

from keymoat.support import layout
from support.tools import ROOT, run

RUNTIME = ROOT / "runtime"
OBJECTS = layout.BUILD / "native/runtime/CMakeFiles/runtime.dir"
ENUM = re.search(r"enum layer_number \{(.*), LAYERS", (RUNTIME / "base/base.h").read_text())
LAYERS = ENUM[1].lower().replace(",", " ").split()


def symbols(layer, flag):
    objects = [OBJECTS / layer / f"{each.name}.o" for each in (RUNTIME / layer).glob("*.[cS]")]
    names = run(layout.NM, "--extern-only", "-j", flag, *objects).stdout.split()
    # A call of libc's `free` or `mlock` is none of the function that stands in for it.
    return {name for name in names if "keymoat" in name and not name.endswith(":")}


def test_each_folder_is_a_layer_whose_header_includes_the_one_below():
    assert {each.name for each in RUNTIME.iterdir() if each.is_dir()} == {
        *LAYERS,
        "coded",
        "include",
    }
    for below, layer in zip([None, *LAYERS], LAYERS, strict=False):
        header = (RUNTIME / layer / f"{layer}.h").read_text()
        assert re.findall(r'#include "(\w+)/', header) == ([below] if below else [])


def test_no_layer_uses_one_above_it():
    defined = {layer: symbols(layer, "--defined-only") for layer in LAYERS}
    uses = {
        (layer, other): names
        for layer in LAYERS
        for other in LAYERS
        if (names := symbols(layer, "--undefined-only") & defined[other])
    }
    assert "__keymoat_enter" in uses["heap", "gates"]
    upward = {
        pair: names for pair, names in uses.items() if LAYERS.index(pair[0]) < LAYERS.index(pair[1])
    }
    assert upward == {}


def test_only_the_back_end_asks_the_kernel_about_keys():
    users = {
        path.parent.name
        for path in RUNTIME.glob("*/*.c")
        if re.search(r"\bpkey_\w+\(", path.read_text())
    }
    assert users == {"backend"}
