"""The modular analysis: what it refuses, and the ranking of flows. leaks/ has its idioms."""

import pytest

from support.tools import KEYMOAT, TESTS, analyze, refusal, run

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
