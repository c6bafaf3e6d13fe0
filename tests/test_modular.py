"""The modular analysis: what it refuses, and the ranking of flows. leaks/ has its idioms."""

import pytest

from support.machines import Native
from support.tools import KEYMOAT, KEYMOAT_CC, TESTS, analyze, refusal, run

SPLIT = """
#include <stdlib.h>
#include <string.h>
struct part { void *next; char key[32]; };
struct outer { char *name; char key[32]; long word; struct part part; };
int main(int argc, char **argv) {
  struct outer *outer = %s;
  outer->key[argc] = outer->part.key[argc] + outer->word;
}
"""


@pytest.mark.parametrize(
    ("allocation", "struct", "field", "cause"),
    [
        ("malloc(99)", "outer", "word", "'outer.word' is secret, and only an array can be split"),
        ("malloc(99)", "part", "key", "'part.key' is secret, and lies too deep in 'outer'"),
        ("aligned_alloc(16, 112)", "outer", "key", "its allocator cannot give it a shadow"),
        ("malloc(99)", "outer", "kee", "field 'kee' of 'outer' matches nothing"),
    ],
)
def test_a_field_that_cannot_be_split_off_fails_the_build(
    allocation, struct, field, cause, tmp_path
):
    (tmp_path / "main.c").write_text(SPLIT % allocation)
    (tmp_path / "t.toml").write_text(f'[[cryptotag]]\nstruct = "{struct}"\nfield = "{field}"')
    (tmp_path / "r.dl").write_text('splits_off_secrets("outer").')
    flags = ["--analysis=modular", "--tags=t.toml", "--rules=r.dl", "-o", "out"]
    assert cause in refusal(KEYMOAT, "analyze", "main.c", *flags, cwd=tmp_path)


@pytest.mark.parametrize(
    ("rules", "cause"),
    [
        ("", "'key' is secret, and is passed to 'sethostname', which has no model"),
        ('opens_scope("s", "main").', "'main' opens the scope 's', in which nothing is allocated"),
        ('reads_secret_at("main.c", 1, "code").', "takes no facts from an audit"),
    ],
)
def test_a_build_is_never_silently_weaker(rules, cause, tmp_path):
    (tmp_path / "main.c").write_text(
        "#include <unistd.h>\nint main(void) { char key[32];\n"
        "#pragma tainter cryptotag(key)\nreturn sethostname(key, 32); }"
    )
    (tmp_path / "r.dl").write_text(rules)
    flags = ["--analysis=modular", "--rules=r.dl", "-o", "out"]
    assert cause in refusal(KEYMOAT, "analyze", "main.c", *flags, cwd=tmp_path)


@pytest.mark.parametrize("analysis", ["whole", "modular"])
def test_the_flow_that_spreads_most_comes_first(analysis, tmp_path):
    copies = "".join(f"char c{n}[16]; memcpy(c{n}, hub, 16);\n" for n in range(8))
    (tmp_path / "main.c").write_text(
        "#include <string.h>\nint main(void) { char key[16], hub[16], leaf[16];\n"
        "#pragma tainter cryptotag(key)\nmemcpy(leaf, key, 16);\n"
        f"memcpy(hub, key, 16);\n{copies}}}"
    )
    analyze(tmp_path / "main.c", tmp_path / "out", f"--analysis={analysis}")
    lines = run(KEYMOAT, "spread", tmp_path / "out", "--top=3").stdout.splitlines()
    counts = [int(line.split()[0]) for line in lines[1::2]]
    assert counts == sorted(counts, reverse=True)
    assert len(counts) == 3
    assert any("'hub'" in line for line in lines[2:5:2])
    assert not any("'leaf'" in line for line in lines[:5])


def test_spread_needs_results():
    assert "holds no results" in refusal(KEYMOAT, "spread", TESTS)


CURSOR = """
#include <stdlib.h>
static void skip(const char **cursor) { ++*cursor; }
static int parse(const char *cursor) {
#pragma tainter publictag(cursor)
  const int flags = (*cursor & 1) + (*cursor & 6) + (*cursor & 8);
  skip(&cursor);
  return flags;
}
int main(int argc, char **argv) {
  char *red = calloc(8, 1), *blue = calloc(8, 1);
#pragma tainter cryptotag(red, red)
#pragma tainter cryptotag(blue, blue)
  int flags = parse(argv[0]);
  for (int i = atoi(argv[1]); i > 0; i--)
    flags += parse(i % 2 ? red : blue);
  return flags < 0;
}
"""


def test_reads_in_a_row_through_one_cursor_share_a_gate(tmp_path):
    (tmp_path / "main.c").write_text(CURSOR)
    (tmp_path / "r.dl").write_text('narrow_gates("parse"). narrow_gates("main").')
    flags = ["--keymoat-analysis=modular", "--keymoat-rules=r.dl"]
    run(KEYMOAT_CC, "main.c", *flags, "-o", "program", cwd=tmp_path)
    machine = Native(KEYMOAT_BACKEND="count")
    few, many = (
        int(machine.run([tmp_path / "program", rounds], tmp_path).stderr.split()[1])
        for rounds in ("2", "12")
    )
    assert many - few == 10


CALLBACK = """
#include <stdio.h>
#include <stdlib.h>
static void visit(char *byte) { ++*byte; }
static void each(char *bytes, void (*callback)(char *)) { callback(bytes); }
void stir(char *key, int rounds) { while (rounds--) key[rounds % 8] ^= key[0] + 1; }
void start(int rounds) {
  char *key = calloc(8, 1);
#pragma tainter cryptotag(key)
  each(key, visit);
  stir(key, rounds);
}
"""


@pytest.fixture(scope="module")
def functions_in_order(tmp_path_factory):
    folder = tmp_path_factory.mktemp("callback")
    (folder / "main.c").write_text(CALLBACK)
    (folder / "r.dl").write_text('narrow_gates("each"). narrow_gates("start").')
    flags = ["--keymoat-analysis=modular", "--keymoat-rules=r.dl", "-O2", "-shared", "-fPIC"]
    run(KEYMOAT_CC, "main.c", *flags, "-o", "library.so", cwd=folder)
    lines = run("llvm-nm-19", "--numeric-sort", folder / "library.so").stdout.splitlines()
    return [line.split()[-1] for line in lines]


def test_a_callback_that_inlining_reveals_is_not_tested(functions_in_order):
    assert "start" in functions_in_order
    assert "__keymoat_is_outside" not in functions_in_order


def test_an_entry_lies_just_before_its_gated_copy(functions_in_order):
    assert functions_in_order[functions_in_order.index("stir") + 1] == "stir.gated"


ERROR_PATH = """
void left(int), right(int, int);
void stir(char *key, int way) {
#pragma tainter cryptotag(key)
  key[1] ^= key[0];
  way == 1 ? left(0x1111) : right(0x2222, 0);
}
"""


@pytest.mark.parametrize("gates", ["narrow_gates", "one_gate"])
@pytest.mark.parametrize("rare", ["left", "right"])
def test_a_rare_call_lies_off_the_straight_path(gates, rare, tmp_path):
    (tmp_path / "main.c").write_text(ERROR_PATH)
    (tmp_path / "r.dl").write_text(f'rarely_called("{rare}"). {gates}("stir").')
    flags = ["--keymoat-analysis=modular", "--keymoat-rules=r.dl", "-O2", "-shared", "-fPIC"]
    run(KEYMOAT_CC, "main.c", *flags, "-o", "library.so", cwd=tmp_path)
    code = run("llvm-objdump-19", "-d", tmp_path / "library.so").stdout
    assert (code.index("$0x1111,") > code.index("$0x2222,")) == (rare == "left")
