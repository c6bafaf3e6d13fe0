"""The modular analysis: what it refuses, and the ranking of flows. leaks/ has its idioms."""

import pytest

from keymoat.support.installation import llvm_tool
from support.machines import Native
from support.tools import KEYMOAT, KEYMOAT_CC, TESTS, analyze, refusal, relation, run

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


CURSORS = """
#include <string.h>
struct cursor { const char *next; };
static void take(struct cursor *from, char *to) { memcpy(to, from->next, 16); }
int main(int argc, char **argv) {
  char key[16], text[16] = "text", key_copy[16], text_copy[16];
#pragma tainter cryptotag(key)
  struct cursor first, second;
  first.next = key, second.next = text;
  take(&first, key_copy), take(&second, text_copy);
}
"""


@pytest.mark.parametrize(
    ("rules", "secrets"),
    [
        ("", {"key", "cursor.next", "key_copy", "text_copy"}),
        ('keeps_instances_apart("cursor").', {"key", "key_copy"}),
    ],
)
def test_a_hint_keeps_the_cursors_of_one_type_apart(rules, secrets, tmp_path):
    (tmp_path / "main.c").write_text(CURSORS)
    (tmp_path / "r.dl").write_text(rules)
    run(
        KEYMOAT,
        "analyze",
        "main.c",
        "--analysis=modular",
        "--rules=r.dl",
        "-o",
        "out",
        cwd=tmp_path,
    )
    assert {row["name"] for row in relation(tmp_path / "out", "secret_buffers")} == secrets


@pytest.mark.parametrize(("unit", "is_gated"), [("", True), ("a.out", False)])
def test_a_field_may_be_ordinary_in_one_unit(unit, is_gated, tmp_path):
    reader = "int peek(struct cursor *at) { return *at->next; }\nint main("
    (tmp_path / "main.c").write_text(
        CURSORS.replace("int main(", reader).replace("take(&first, key_copy)", "peek(&first)")
    )
    (tmp_path / "r.dl").write_text(f'ordinary_field_in("{unit}", "cursor", "next").' * bool(unit))
    (tmp_path / "t.toml").write_text('[[publictag]]\nstruct = "cursor"\nfield = "next"')
    flags = ["--keymoat-analysis=modular", "--keymoat-rules=r.dl", "--keymoat-tags=t.toml"]
    run(KEYMOAT_CC, "main.c", *flags, cwd=tmp_path)
    gated = {row["function"] for row in relation(tmp_path / "a.out.keymoat", "gates")}
    assert ("peek" in gated) == is_gated


@pytest.mark.parametrize("analysis", ["whole", "modular"])
def test_the_flow_that_spreads_most_comes_first(analysis, tmp_path):
    copies = "".join(f"char c{n}[16]; memcpy(c{n}, hub, 16);\n" for n in range(8))
    (tmp_path / "main.c").write_text(
        "#include <string.h>\nint main(void) { char key[16], hub[16], leaf[16];\n"
        "#pragma tainter cryptotag(key)\nmemcpy(leaf, key, 16);\n"
        f"memcpy(hub, key, 16);\n{copies}}}"
    )
    analyze(tmp_path / "main.c", tmp_path / "out", f"--analysis={analysis}")
    said = run(KEYMOAT, "spread", tmp_path / "out", "--top=3").stdout
    lines = [line for line in said.splitlines()[:-1] if not line.startswith(" " * 12)]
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


def harden(folder, source, rules, *flags):
    (folder / "main.c").write_text(source)
    (folder / "r.dl").write_text(rules)
    modular = ["--keymoat-analysis=modular", "--keymoat-rules=r.dl"]
    return run(KEYMOAT_CC, "main.c", *modular, *flags, "-o", "hardened", cwd=folder)


def gates_in_a_round(folder, *arguments):
    machine = Native(KEYMOAT_BACKEND="count")
    few, many = (
        int(machine.run([folder / "hardened", rounds, *arguments], folder).stderr.split()[1])
        for rounds in ("2", "12")
    )
    return (many - few) / 10


def test_reads_in_a_row_through_one_cursor_share_a_gate(tmp_path):
    harden(tmp_path, CURSOR, 'narrow_gates("parse"). narrow_gates("main").')
    assert gates_in_a_round(tmp_path) == 1


HEADER = """
#include <stdlib.h>
static int length(const char **next) { return **next < 9 ? *(*next)++ : -1; }
static int header(const char **next) {
#pragma tainter publictag(next)
  if (!next)
    return 0;
  const char *at = *next;
  const int found = *at++ == 7 ? length(&at) : -1;
  *next = at;
  return found;
}
int main(int argc, char **argv) {
  char *red = calloc(8, 1), *blue = calloc(8, 1), open[] = {7, 3};
#pragma tainter cryptotag(red, red)
#pragma tainter cryptotag(blue, blue)
  red[0] = blue[0] = 7, red[1] = blue[1] = 3;
  for (int i = atoi(argv[1]); i > 0; i--) {
    const char *start = argc > 2 ? open : i % 2 ? red : blue, *next = start;
    if (header(&next) != 3 || next != start + 2 || header(NULL))
      return 1;
  }
}
"""
# It does not load its cursor at once, so only a hint can say that its entry may.
CURSOR_HINT = 'moves_cursor("header", "next").'


@pytest.mark.parametrize(("hints", "gates"), [("", 2), (CURSOR_HINT, 1)])
@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_a_hint_gives_one_gate_to_what_moves_a_cursor(hints, gates, level, machine, tmp_path):
    assert "warning" not in harden(tmp_path, HEADER, 'narrow_gates("main").' + hints, level).stderr
    assert machine.run([tmp_path / "hardened", "4"], tmp_path).returncode == 0
    assert gates_in_a_round(tmp_path) == gates
    assert gates_in_a_round(tmp_path, "ordinary") == 0


def test_a_cursor_that_is_loaded_at_once_needs_no_hint(machine, tmp_path):
    source = HEADER.replace("  if (!next)\n    return 0;\n", "").replace(" || header(NULL)", "")
    harden(tmp_path, source, 'narrow_gates("main").')
    assert machine.run([tmp_path / "hardened", "4"], tmp_path).returncode == 0
    assert gates_in_a_round(tmp_path) == 1
    assert gates_in_a_round(tmp_path, "ordinary") == 0


def test_a_cursor_that_tells_nothing_earns_a_warning(tmp_path):
    warnings = harden(tmp_path, HEADER, 'moves_cursor("main", "argv").').stderr
    assert "no test of 'argv' can tell whether 'main' needs the key" in warnings


LAYERS = """
#include <stdlib.h>
struct box { char *key; void (*step)(struct box *); };
struct job { struct box *box; int runs; };
static void stir(struct box *box) { for (int i = 0; i < 8; i++) box->key[i] += i; }
static void idle(struct box *box) {}
static void step(struct box *box) { box->step(box); }
static void layer(struct job *job) { job->runs++; step(job->box); }
static void work(struct job *job) { layer(job); layer(job); layer(job); }
int main(int argc, char **argv) {
  struct box box = {calloc(8, 1), argc > 2 ? idle : stir};
#pragma tainter cryptotag(box.key, red)
  char *blue = calloc(8, 1);
#pragma tainter cryptotag(blue, blue)
  struct job job = {&box};
  for (int i = atoi(argv[1]); i > 0; i--)
    work(&job), rand();
  return blue[argc] == 9;
}
"""


def test_a_wide_gate_spans_thin_layers_and_finds_its_domain(tmp_path):
    harden(tmp_path, LAYERS, 'narrow_gates("main"). one_gate("work").')
    assert gates_in_a_round(tmp_path) == 1
    rows = relation(tmp_path / "hardened.keymoat", "gates")
    assert [row["domain"] for row in rows if row["function"] == "work"] == ["red"]


NULLS = """
#include <stdlib.h>
#include <unistd.h>
struct box { char *key; };
int notes;
__attribute__((noinline)) static %s stir(int by, struct box *box) {
  if (!box) { %s; }
  for (int i = 0; i < 8; i++)
    box->key[i] ^= by;
  %s;
}
int main(int argc, char **argv) {
  struct box full = {calloc(8, 1)}, *volatile box = argc > 2 ? NULL : &full;
#pragma tainter cryptotag(full.key)
  for (int i = atoi(argv[1]); i > 0; i--, getpid())
    if (%s)
      return 1;
}
"""


@pytest.mark.parametrize(
    ("parts", "gates"),
    [
        (("void", "return", "", "stir(i, box), 0"), 0),
        (("int", "return 7", "return 9", "stir(i, box) != (box ? 9 : 7)"), 0),
        (("int", "return by", "return 9", "stir(i, box) != (box ? 9 : i)"), 1),
        (("void", "notes = by; return", "", "stir(i, box), !box && notes != i"), 1),
    ],
)
def test_a_call_that_does_nothing_for_null_takes_no_gate(parts, gates, machine, tmp_path):
    harden(tmp_path, NULLS % parts, 'narrow_gates("main"). one_gate("stir").', "-O2")
    for arguments in [], ["null"]:
        assert machine.run([tmp_path / "hardened", "4", *arguments], tmp_path).returncode == 0
    assert gates_in_a_round(tmp_path) == 1
    assert gates_in_a_round(tmp_path, "null") == gates


PARTS = """
#include <stdlib.h>
#include <string.h>
struct session {
  struct { char *name; int uses; } before;
  struct { int uses; char key[32]; } keys;
  struct { char *name; int uses; } after;
};
int main(int argc, char **argv) {
  struct session *session = calloc(1, sizeof *session);
  session->keys.key[0] = 1;
  for (int i = atoi(argv[1]); i > 0; i--)
    memset(&session->%s, 0, %s);
  return session->keys.key[0];
}
"""


@pytest.mark.parametrize(
    ("part", "length", "reaches_key"),
    [
        ("before", "16", False),
        ("before", "20", False),
        ("before", "21", True),
        ("before", "argc * 16", True),
        ("keys", "36", True),
        ("after", "16", False),
    ],
)
def test_a_shadow_follows_just_the_wipes_that_may_reach_it(part, length, reaches_key, tmp_path):
    (tmp_path / "t.toml").write_text('[[cryptotag]]\nstruct = "session"\nfield = "keys.key"')
    rules = 'splits_off_secrets("session"). narrow_gates("main").'
    harden(tmp_path, PARTS % (part, length), rules, "--keymoat-tags=t.toml")
    assert Native().run([tmp_path / "hardened", "1"], tmp_path).returncode == (not reaches_key)
    assert gates_in_a_round(tmp_path) == reaches_key


LIBRARY = ["-O2", "-shared", "-fPIC"]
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
    harden(folder, CALLBACK, 'narrow_gates("each"). narrow_gates("start").', *LIBRARY)
    lines = run(llvm_tool("llvm-nm"), "--numeric-sort", folder / "hardened").stdout.splitlines()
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
    harden(tmp_path, ERROR_PATH, f'rarely_called("{rare}"). {gates}("stir").', *LIBRARY)
    code = run(llvm_tool("llvm-objdump"), "-d", tmp_path / "hardened").stdout
    assert (code.index("$0x1111,") > code.index("$0x2222,")) == (rare == "left")
