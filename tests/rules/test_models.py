"""Every function that rules/libc/ models runs on a secret, and must leave nothing of it behind."""

import ctypes
import re
import tomllib

import pytest

from support import leaks
from support.machines import Native
from support.tools import KEYMOAT_CC, PLAIN_CC, ROOT, SUPPORT, TESTS, refusal, relation

FOLDER = TESTS / "rules"
CALLS = tomllib.loads((FOLDER / "calls.toml").read_text())
FLAGS = ["-O0", "-w", "-fno-builtin", "-D_GNU_SOURCE", f"-I{FOLDER}", f"-I{ROOT}/runtime/include"]
LIBRARIES = [ctypes.CDLL("libc.so.6"), ctypes.CDLL("libresolv.so.2")]
CASES_IN_A_PROGRAM = 60
FIRST_LINE = 3

# `syslog` must not find the machine's own server.
ISOLATED = """
mount -t tmpfs none /run
if [ -e /dev/log ]; then mount --bind /dev/null /dev/log; fi
exec "$@"
"""


class Isolated(Native):
    def run(self, command, cwd, **environment):
        around = ["unshare", "--map-root-user", "--mount", "--net", "sh", "-ec", ISOLATED, "sh"]
        return super().run([*around, *command], cwd, **environment)


def cases(kind):
    """Each function's name, the one whose type it has, and its call."""
    words = ((word, code) for names, code in CALLS[kind].items() for word in names.split())
    return [(word.partition("=")[0], word.partition("=")[2], code) for word, code in words]


def in_this_libc(kind):
    return [case for case in cases(kind) if any(hasattr(each, case[0]) for each in LIBRARIES)]


def write_program(chosen, path):
    """Each case is on one line."""
    lines = ["// key: hex", '#include "prelude.h"']
    for name, like, code in chosen:
        alias = f'extern __typeof__({like}) symbol_{name} __asm__("{name}"); ' if like else ""
        call = re.sub(r"\bF\(", f"(symbol_{name})(" if like else f"({name})(", code)
        lines.append(f"{alias}CASE(of_{name}, ({{ {' '.join(call.split())}; }}))")
    steps = "".join(f"case_of_{name}(); checkpoint();" for name, _, _ in chosen)
    lines.append(f"int main(int argc, char **argv) {{ set_up(argv[1]); {steps} }}\n")
    path.write_text("\n".join(lines))
    return path


def test_every_model_has_a_call():
    # These two say how a call gets at coded memory, not where its data goes.
    files = [p for p in (ROOT / "rules/libc").glob("*.dl") if p.stem not in {"coded", "staged"}]
    rules = "".join(path.read_text() for path in files)
    modelled = set(re.findall(r'(?<![\w$])[a-z_]+\("(\w+)"', rules))
    called = {name for kind in ("clean", "emitted", "refused") for name, _, _ in cases(kind)}
    assert called | set(CALLS["dataless"]["names"].split()) == modelled


def batches():
    for kind in "clean", "emitted":
        everything = in_this_libc(kind)
        for start in range(0, len(everything), CASES_IN_A_PROGRAM):
            chosen = everything[start : start + CASES_IN_A_PROGRAM]
            yield pytest.param(kind, chosen, id=f"{chosen[0][0]}-to-{chosen[-1][0]}")


@pytest.mark.parametrize(("kind", "chosen"), list(batches()))
def test_a_call_leaves_nothing_behind(kind, chosen, probe, tmp_path):
    source = write_program(chosen, tmp_path / "calls.c")
    machine, runs = Isolated(PROBE_CHANGES_ONLY="1"), {}
    for compiler, name in (PLAIN_CC, "plain"), (KEYMOAT_CC, "hardened"):
        leaks.build(compiler, source, [*FLAGS, "-lresolv"], probe, tmp_path / name)
        runs[name] = leaks.observe(machine, tmp_path / name, source, tmp_path / f"{name}.runs")
    # A call that ends its process has a checkpoint of its own.
    names = [name for name, _, code in chosen for _ in range(1 + ("in_child" in code))]
    assert len(runs["hardened"][0].checkpoints) == len(names)
    assert {names[at] for at, _ in leaks.leaked(runs["plain"], copies_only=True)} == set(names)
    assert {names[at]: address for at, address in leaks.leaked(runs["hardened"])} == {}

    rows = relation(tmp_path / "hardened.keymoat", "declassified")
    emitted = {
        row["function"].removeprefix("call_of_") for row in rows if row["reason"] == "emitted"
    }
    assert emitted & set(names) == (set(names) if kind == "emitted" else set())


@pytest.mark.parametrize("analysis", ["whole", "modular"])
def test_a_call_that_keeps_a_copy_fails_the_link(analysis, probe, tmp_path):
    chosen = in_this_libc("refused")
    source = write_program(chosen, tmp_path / "calls.c")
    flags = [*FLAGS, f"-I{SUPPORT}", f"-L{probe}", "-lprobe", f"--keymoat-analysis={analysis}"]
    said = refusal(KEYMOAT_CC, source, *flags, cwd=tmp_path)
    found = re.findall(r"calls\.c:(\d+): error: .* passed to '(\w+)', .* keeps a copy", said)
    assert set(found) == {(str(at), case[0]) for at, case in enumerate(chosen, FIRST_LINE)}
