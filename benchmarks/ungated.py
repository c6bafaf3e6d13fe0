"""Builds out/x/ungated/: secrets are relocated as in the hardened build, but nothing has a gate.

It protects nothing. It shows how much of an overhead is due to relocation alone.
"""

import shutil
from dataclasses import replace
from pathlib import Path

from keymoat.formats.relations import read_derived
from keymoat.formats.results import NEEDED, NOTES, Results
from keymoat.support import layout
from keymoat.support.errors import run_tool
from keymoat.support.files import digest, remove, scratch
from keymoat.targets.steps import Steps
from keymoat.targets.target import Target

_SHIM = Path(__file__).with_suffix(".c")
_REPLACED = ("__keymoat_enter", "pkey_alloc", "pkey_mprotect")
_GATES = """side either_side loop optional_gate secret guard gated callback entry_guard entry_gate
            outside_guard witness"""


def _remove_gates(plan: Path) -> None:
    kept: dict[str, list[list[str]]] = {name: [] for name in _GATES.split()}
    targets = read_derived(plan, "plan_target")
    kept["target"] = [[*row[:3], "either"] for row in targets if row[2] != "0"]
    kept["local"] = [row for row in read_derived(plan, "plan_local") if row[2] == "protected"]
    for name, rows in kept.items():
        text = "".join("\t".join(row) + "\n" for row in rows)
        (plan / f"plan_{name}.csv").write_text(text, encoding="utf-8")


def _replace_in(prefix: Path, made: Path) -> None:
    for path in prefix.rglob(made.name):
        if path.is_file():
            shutil.copy(made, path)


def _build(target: Target, prefix: Path, draft: Path) -> None:
    plan = shutil.copytree(target.directory / "derived", draft / "plan")
    _remove_gates(plan)
    links = [(link, old, draft / old.name) for link, old in target.links("ungated")]
    run_tool([layout.INSTRUMENT, plan, *(path for _, *pair in links for path in pair)])

    shim, wraps = draft / "shim.o", [f"--wrap={name}" for name in _REPLACED]
    # A program's link keeps the runtime from its wrappers.
    aliases = [f"--defsym={name}=__wrap_{name}" for name in _REPLACED]
    cflags = "-O2", "-fPIC", "-D_GNU_SOURCE", f"-I{layout.INCLUDE.parent}"
    run_tool([layout.CLANG, *cflags, "-c", _SHIM, "-o", shim])
    runtime = draft / layout.RUNTIME_LIBRARY.name
    flags = ",".join(["-Wl,-z,now,-z,nodelete", f"-soname={runtime.name}", *wraps])
    library = ["-shared", f"--ld-path={layout.LLD}", flags, "-o", str(runtime)]
    run_tool([layout.CLANG, layout.RUNTIME_OBJECT, shim, *library])

    copy = shutil.copytree(target.directory / "hardened", draft / "prefix", symlinks=True)
    _replace_in(copy, runtime)
    for (link, _, bitcode), gated in zip(links, Results(target.directory).bitcode, strict=True):
        for suffix in NOTES, NEEDED:
            shutil.copy(gated.with_suffix(suffix), bitcode.with_suffix(suffix))
        more = ["-o", str(draft / link.output.name)]
        more += [] if link.is_library else [str(shim), *aliases]
        replace(link, command=link.command + more).finish(bitcode, hardened=True)
        _replace_in(copy, draft / link.output.name)
    remove(prefix)
    copy.rename(prefix)


def build_ungated(target: Target) -> None:
    """The target must be hardened already."""
    for used in target.shared_uses:
        build_ungated(used)
    prefix = target.directory / "ungated"
    key = digest(target.work / "link.done", Path(__file__), _SHIM)
    with scratch(target.work) as draft:
        steps = Steps(target.recipe.name, target.work)
        steps.run("ungated", key, [prefix], lambda: _build(target, prefix, draft))
