"""`keymoat explain` and `keymoat spread`."""

import re

import pytest

from support.tools import KEYMOAT, KEYMOAT_CC, refusal, relation, run

PROGRAM = """\
#include <string.h>
static void derive(char *out, const char *in) {
  *out = *in * 3;
}
int main(int argc, char **argv) {
  char raw[4], master[4];
  char session[4], copy[4];
  char text[4], sealed[4], banner[4];
#pragma tainter cryptotag(master)
#pragma tainter mxortag(text)
  memcpy(master, raw, 4);
  derive(session, master);
  memcpy(copy, session, 4);
  sealed[0] = text[0] ^ copy[0];
  banner[0] = text[0];
}
"""


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder = tmp_path_factory.mktemp("explain")
    (folder / "main.c").write_text(PROGRAM)
    run(KEYMOAT, "analyze", "main.c", "-o", "out", cwd=folder)
    return folder / "out"


def explain(results, subject):
    return run(KEYMOAT, "explain", results, subject).stdout


@pytest.mark.parametrize(
    ("subject", "lines"),
    [
        ("copy", [9, 6, 3, 7, 13, 7]),
        ("main:copy", [9, 6, 3, 7, 13, 7]),
        ("raw", [9, 6, 6]),
        ("main.c:3", [9, 6, 3]),
    ],
)
def test_the_chain_from_the_tag(results, subject, lines):
    chain = explain(results, subject).splitlines()[1:]
    assert [step.split()[0] for step in chain] == [f"main.c:{line}" for line in lines]
    assert "cryptotag(master)" in chain[0]


@pytest.mark.parametrize(
    ("subject", "reason"),
    [
        ("sealed", "mixed with a message"),
        ("banner", "no data flows"),
        ("main.c:15", "no data flows"),
    ],
)
def test_why_something_is_public(results, subject, reason):
    [line] = explain(results, subject).splitlines()
    assert "is public" in line
    assert reason in line


@pytest.mark.parametrize("subject", ["nothing", "derive:copy", "main.c:99", "other.c:3"])
def test_something_that_is_not_there(results, subject):
    assert "has no variable or line" in refusal(KEYMOAT, "explain", results, subject)


def test_a_folder_that_holds_no_results(tmp_path):
    assert "holds no results" in refusal(KEYMOAT, "explain", tmp_path, "key")


DOMAINS = """\
int main(int argc, char **argv) {
  char master[16], pepper[16], lonely[16];
  char both[16];
  char session[16];
#pragma tainter cryptotag(master, long_term)
#pragma tainter cryptotag(pepper, pepper)
#pragma tainter cryptotag(session, per_connection)
#pragma tainter cryptotag(lonely, apart)
  both[0] = master[0] ^ pepper[0];
  session[0] = master[0] * master[1];
}
"""


@pytest.mark.parametrize("analysis", ["whole", "modular"])
def test_where_domains_meet(analysis, tmp_path):
    (tmp_path / "main.c").write_text(DOMAINS)
    run(KEYMOAT, "analyze", "main.c", f"--analysis={analysis}", "-o", "out", cwd=tmp_path)
    assert explain(tmp_path / "out", "long_term").splitlines() == [
        "main.c:3: 'both' holds data of both 'pepper' and 'long_term'",
        "main.c:4: 'session' starts 'per_connection', from data of 'long_term'",
        "main.c:9: data of 'pepper' and of 'long_term' is combined here, in main",
    ]
    assert explain(tmp_path / "out", "apart") == "the domain 'apart' meets no other\n"
    chains = explain(tmp_path / "out", "both").split("is secret in ")[1:]
    assert [chain.split()[:3] for chain in chains] == [
        ["'long_term':", "main.c:5", "cryptotag(master)"],
        ["'pepper':", "main.c:6", "cryptotag(pepper)"],
    ]


WRAPPED = """\
#include <stdlib.h>
#include <string.h>
char *kept;
static void *make(size_t size) { return calloc(1, size); }
int main(int argc, char **argv) {
  char key[16], copy[16], *inner = make(16), *other = make(16);
#pragma tainter cryptotag(key)
  memcpy(inner, key, argc);
  kept = inner;
  memcpy(copy, kept, argc);
  other[0] = 1;
}
"""


@pytest.mark.parametrize("analysis", ["whole", "modular"])
def test_a_pointer_is_explained_by_what_it_points_to(analysis, tmp_path):
    (tmp_path / "main.c").write_text(WRAPPED)
    run(KEYMOAT, "analyze", "main.c", f"--analysis={analysis}", "-o", "out", cwd=tmp_path)
    for name in "inner", "main:inner", "kept":
        assert re.search(r"secret.*:\n  main.c:7 +cryptotag", explain(tmp_path / "out", name))
    assert "other is public" in explain(tmp_path / "out", "other")


def test_lines_are_the_users_under_fortified_headers(tmp_path):
    (tmp_path / "main.c").write_text(WRAPPED)
    run(KEYMOAT_CC, "-O2", "-D_FORTIFY_SOURCE=2", "main.c", cwd=tmp_path)
    results = tmp_path / "a.out.keymoat"
    assert re.search(r"main.c:10 +__memcpy_chk", explain(results, "copy"))
    for name in "gates", "crypto_operations", "exposed_code":
        assert {row["file"] for row in relation(results, name)} == {"main.c"}


@pytest.mark.parametrize("analysis", ["whole", "modular"])
def test_each_tag_that_spread_suggests_cuts_its_flow(analysis, tmp_path):
    (tmp_path / "main.c").write_text(WRAPPED)
    analyze = KEYMOAT, "analyze", "main.c", f"--analysis={analysis}"
    run(*analyze, "-o", "out", cwd=tmp_path)
    said = run(KEYMOAT, "spread", tmp_path / "out").stdout
    entries = re.findall(r"-> \S+ '(.*)'.*\n( +\[\[publictag.*\n(?: +\w+ = .*\n)+)", said)
    assert len(entries) > 1
    for name, entry in entries:
        (tmp_path / "cut.toml").write_text(entry)
        run(*analyze, "--tags=cut.toml", "-o", "cut", cwd=tmp_path)
        assert name not in {row["name"] for row in relation(tmp_path / "cut", "secret_buffers")}
