"""`keymoat analyze`: what each program here expects, and the form of the results."""

import json
import os
import random

import pytest

from keymoat.formats.relations import escape, unescape
from support.expectations import check_expectations, expectations
from support.tools import KEYMOAT, PLAIN_CC, TESTS, analyze, directives, programs, relation, run

PROGRAM = """
int main(int argc, char **argv) {
  char key[4], copy[4];
#pragma tainter cryptotag(key)
  copy[argc] = key[argc];
}
"""


@pytest.mark.parametrize("source", programs("datalog"), ids=lambda source: source.stem)
def test_expectations_hold(source, tmp_path):
    warnings = [line for line in analyze(source, tmp_path).stderr.splitlines() if line[0] != " "]
    assert [line.partition("warning: ")[2] for line in warnings] == directives(source, "warns")
    assert list(expectations(source))
    check_expectations(source, tmp_path)


@pytest.mark.parametrize("name", ["nonces.c", "generators.c"])
def test_random_bytes_fare_the_same_in_the_modular_analysis(name, tmp_path):
    analyze(TESTS / "datalog" / name, tmp_path, "--analysis=modular")
    check_expectations(TESTS / "datalog" / name, tmp_path)


def test_the_summary_counts_the_program(tmp_path):
    (tmp_path / "main.c").write_text(PROGRAM)
    assert "2 secret buffers" in analyze(tmp_path / "main.c", tmp_path).stdout
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert summary.pop("seconds").keys() == {"extract", "analyze", "instrument"}
    counts = {"functions": 1, "memory_operations": 2, "crypto_operations": 2, "secret_buffers": 2}
    counts |= {"exposed_operations": 2, "gated_functions": 1, "replicated_functions": 0}
    assert summary.items() >= {"format": 1, **counts}.items()


@pytest.mark.parametrize("form", [["-S", "-o", "main.ll"], ["-c", "-o", "main.bc"]])
def test_ir_from_plain_clang_takes_a_tag_file(tmp_path, form):
    flags = ["-g", "-emit-llvm", "-Xclang", "-disable-O0-optnone", "-xc", "-"]
    run(PLAIN_CC, *flags, *form, input=PROGRAM, cwd=tmp_path)
    (tmp_path / "t.toml").write_text('[[cryptotag]]\nfunction = "main"\nvariable = "key"')
    run(KEYMOAT, "analyze", form[-1], "--tags=t.toml", "-o", "out", cwd=tmp_path)
    assert {row["name"] for row in relation(tmp_path / "out", "secret_buffers")} == {"key", "copy"}


def test_relations_are_sorted_and_the_same_from_run_to_run(tmp_path):
    for name in "first", "second":
        analyze(programs("leaks")[0], tmp_path / name)
    run("diff", "-r", tmp_path / "first" / "relations", tmp_path / "second" / "relations")
    rows = relation(tmp_path / "first", "crypto_operations")
    places = [(row["file"], int(row["line"])) for row in rows]
    assert len(places) > 5
    assert places == sorted(places)
    assert b"domain\r\n" in (tmp_path / "first/relations/crypto_operations.csv").read_bytes()


@pytest.mark.parametrize(
    ("name", "shown"),
    [
        ('a "b",\tc\nd\\é.c', 'a "b",\tc\nd\\é.c'),
        ("=1+1.c", "'=1+1.c"),
        (os.fsdecode(b"caf\xe9.c"), "caf\\xe9.c"),
    ],
)
def test_a_file_name_stays_text(tmp_path, name, shown):
    (tmp_path / name).write_text(PROGRAM)
    run(KEYMOAT, "analyze", name, "-o", "out", cwd=tmp_path)
    assert {row["file"] for row in relation(tmp_path / "out", "secret_buffers")} == {shown}


def test_any_text_survives_as_one_field():
    chance = random.Random(1)
    for _ in range(2000):
        text = "".join(chance.choices('\\\\x09af\t\n\r\0"é€ ', k=chance.randrange(8)))
        assert escape(text).isprintable()
        assert unescape(escape(text)) == text
