"""Hints and a library's rules: when they load, when they are stale, and what they cost."""

import json

import pytest

from support.tools import KEYMOAT, refusal, relation, run

PROGRAM = """
#include <stdlib.h>
struct box { char *data; int size; };
static int calls;
static char *get(int size) { return malloc(size); }
static int count(int by) { return calls += by; }
static void stir(struct box *box) { for (int i = 0; i < 8; i++) box->data[i] ^= count(i); }
int main(void) {
  struct box box = {get(8)};
#pragma tainter cryptotag(box.data)
  stir(&box);
}
"""


@pytest.fixture
def command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "main.c").write_text(PROGRAM)

    def with_rules(rules):
        (tmp_path / "r.dl").write_text(f'// one_gate("gone") was here.\n{rules}')
        return [KEYMOAT, "analyze", "main.c", "--rules=r.dl", "-o", "out"]

    return with_rules


@pytest.mark.parametrize("analysis", ["whole", "modular"])
@pytest.mark.parametrize(
    ("rules", "cause"),
    [
        ('one_gate("gone").', "one_gate: 'gone' is no function with a body in this link"),
        ('rarely_called("gone").', "'gone' is no function of this link"),
        ('splits_off_secrets("crate").', "'crate' is no struct of this link"),
        ('ordinary_field("box", "size").', "'size' is no pointer in 'box'"),
        ('ordinary_variable("stir", "crate").', "'crate' is no pointer of 'stir'"),
        ('summary("stir", $Arg(0), $Arg(1)).', "'stir' has no argument 1"),
        ('allocation_function("count", "__keymoat_malloc").', "'count' returns no pointer"),
        ('release_function("count", "__keymoat_free").', "'count' takes no pointer first"),
        ('ordinary_field_in("libgone.so", "box", "data").', "'libgone.so' is no program or"),
        ('keeps_instances_apart("crate").', "'crate' is no struct of this link"),
        ('exports_copy("count", 0, 1).', "'count' has no pointer as argument 0"),
        ('scoped_argument("s", "stir", "count", 1, 1).', "'stir' passes 'count' no such number"),
        ('shows_secrets("stir").', "'stir' calls nothing through a pointer"),
        ('scoped_allocations("s", "get").', "'s' is a scope that no function opens"),
        ('opens_scope("s", "gone"). scoped_allocations("s", "get").', "'gone' is no function"),
    ],
)
def test_a_stale_hint_is_an_error_at_its_line(command, analysis, rules, cause):
    said = refusal(*command(rules), f"--analysis={analysis}")
    assert any(line.startswith("r.dl:2: error: ") and cause in line for line in said.splitlines())


def test_what_a_hint_exposes_is_listed(command, tmp_path):
    run(*command('one_gate("stir"). stays_inside("count").'))
    rows = relation(tmp_path / "out", "hint_costs")
    costs = {(row["function"], row["hint"]): int(row["operations"]) for row in rows}
    assert costs == {("stir", "one_gate"): 1, ("count", "stays_inside"): 2}


def test_a_name_of_the_users_does_not_clash_with_one_inside(command, tmp_path):
    rules = '.decl seed(name: symbol)\nseed("count").\nstays_inside(name) :- seed(name).'
    run(*command(rules))
    assert [row["function"] for row in relation(tmp_path / "out", "hint_costs")] == ["count"]
    assert refusal(*command(".decl seed(name: symbol)\nseed(1, 2).")).startswith("r.dl:3: error")


def test_a_rule_that_lets_a_secret_go_breaks_an_invariant(command):
    rules = "needs_closed(context, store) :- protected_access(context, store)."
    assert "main.c:7: error: this needs the key, and has no gate" in refusal(*command(rules))


COMPARES = """
int sodium_memcmp(const char *a, const char *b) { return *a ^ *b; }
int main(int argc, char **argv) {
  static char key[8], verdicts[8];
#pragma tainter cryptotag(key)
  verdicts[argc] = sodium_memcmp(key, argv[0]);
}
"""


@pytest.mark.parametrize(
    ("flags", "secrets"), [([], {"key", "verdicts"}), (["--library=libsodium"], {"key"})]
)
def test_a_librarys_rules_load_only_when_named(flags, secrets, tmp_path):
    (tmp_path / "main.c").write_text(COMPARES)
    run(KEYMOAT, "analyze", "main.c", *flags, "-o", "out", cwd=tmp_path)
    assert {row["name"] for row in relation(tmp_path / "out", "secret_buffers")} == secrets


def test_an_unknown_library_is_refused(command):
    said = refusal(*command(""), "--library=sodium")
    assert "no rules for a library 'sodium', only for libhydrogen, libsodium, " in said


def table_of(functions):
    """Every caller may reach every function of the table."""
    text = "".join(
        f"static void f{n}(char *a, char *b) {{ *a += *b; }}\n" for n in range(functions)
    )
    text += f"void (*table[])(char *, char *) = {{{', '.join(f'f{n}' for n in range(functions))}}};"
    callers = range(functions // 4)
    text += "".join(
        f"void g{n}(char *k, int i) {{ char o[8]; table[i](o, k); }}\n" for n in callers
    )
    calls = "".join(f"g{n}(key, argc);" for n in callers)
    return f"{text}int main(int argc) {{ char key[8];\n#pragma tainter cryptotag(key)\n{calls} }}"


@pytest.mark.parametrize(("functions", "analysis"), [(8, "whole"), (1200, "modular")])
def test_the_default_analysis_fits_the_program(functions, analysis, tmp_path):
    (tmp_path / "main.c").write_text(table_of(functions))
    run(KEYMOAT, "analyze", "main.c", "--cflags=-w", "-o", "out", cwd=tmp_path)
    summary = json.loads((tmp_path / "out/summary.json").read_text())
    assert (summary["analysis"], summary["secret_buffers"]) == (analysis, 1 + functions // 4)
