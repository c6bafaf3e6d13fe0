"""Both engines derive the same relations."""

import shutil
from pathlib import Path

import pytest

from keymoat.analysis.engine import ANALYSES, stock_files
from keymoat.support import layout
from support.engines import assert_engines_agree, needs_souffle
from support.tools import KEYMOAT, TESTS, analyze, flags_of, programs, refusal, run


@needs_souffle
@pytest.mark.parametrize(
    "source",
    programs("leaks") + programs("datalog") + programs("datalog/exposure"),
    ids=lambda source: source.stem,
)
def test_the_engines_agree(source, tmp_path):
    analyze(source, tmp_path / "results")
    rules = [Path(flag.partition("=")[2]) for flag in flags_of(source) if "-rules=" in flag]
    assert_engines_agree(tmp_path / "results", tmp_path, rules)


@needs_souffle
@pytest.mark.parametrize("mode", ["mask", "encrypt"])
@pytest.mark.parametrize(
    "name", ["stores/behaviour/libc", "stores/domains", "leaks/stdio_reads", "leaks/sorting"]
)
def test_the_engines_agree_in_another_mode(name, mode, tmp_path):
    analyze(TESTS / f"{name}.c", tmp_path / "results", "--protect", mode)
    assert_engines_agree(tmp_path / "results", tmp_path)


@needs_souffle
def test_the_audit_files_are_the_same_bytes(tmp_path):
    for engine in "embedded", "souffle":
        analyze(programs("leaks")[0], tmp_path / engine, "--engine", engine)
    run("diff", "-r", tmp_path / "embedded" / "relations", tmp_path / "souffle" / "relations")


@needs_souffle
def test_souffle_names_the_place_of_a_syntax_error(tmp_path):
    (tmp_path / "main.c").write_text("int main(void) {}")
    (tmp_path / "bad.dl").write_text('\nno_effect("a") :- .')
    command = [KEYMOAT, "analyze", "main.c", "-o", "out", "--engine=souffle", "--rules=bad.dl"]
    [line] = refusal(*command, cwd=tmp_path).splitlines()
    assert line.startswith("bad.dl:2: error: syntax error")


SUBSET = """
.type Name <: symbol
.type List = [head: number, tail: List]
.type Shape = Dot {} | Box {side: number, name: Name}
.decl edge(from: number, to: number)
edge(1, 2). edge(2, 3). edge(1, 3). /* Twice is once. */ edge(1, 3).
.decl path(from: number, to: number, by: List)
path(from, to, [to, nil]) :- edge(from, to).
path(from, to, [to, by]) :- path(from, between, by), edge(between, to).
.decl answer(what: symbol, value: number, shape: Shape, list: List)
.output answer
answer("two steps", 0, $Dot(), by) :- path(1, 3, by), by = [_, [middle, nil]], middle != 3.
answer("count", total, $Dot(), nil), answer("twice", total * 2, $Dot(), nil) :-
    total = count : { edge(1, _) }.
answer("sum", total, $Dot(), nil) :- total = sum to : { edge(_, to) }.
answer("none", least, $Dot(), nil) :- least = min to : { edge(9, to) }.
answer(cat("end ", to_string(to)), (to - 10) / 2, $Box(max(to % 2, 0), "b"), nil) :-
    edge(_, to), (!edge(to, _); to < 0).
"""


def test_the_subset_means_what_it_does_in_souffle(tmp_path):
    rules = tmp_path / "subset.dl"
    rules.write_text(SUBSET)
    analyze(programs("datalog")[0], tmp_path / "results", f"--rules={rules}")
    assert sorted((tmp_path / "results/derived/answer.csv").read_text().splitlines()) == [
        "count\t2\t$Dot\tnil",
        "end 3\t-3\t$Box(1, b)\tnil",
        "sum\t8\t$Dot\tnil",
        "twice\t4\t$Dot\tnil",
        "two steps\t0\t$Dot\t[3, [2, nil]]",
    ]
    if shutil.which("souffle"):
        assert_engines_agree(tmp_path / "results", tmp_path, [rules])


def stages_of(files, folder):
    folder.mkdir()
    run(layout.TRANSLATE, folder, *files)
    return {path.read_text() for path in folder.glob("stock/stage*.rs")}


@pytest.mark.parametrize("analysis", ANALYSES)
def test_an_edit_leaves_most_stages_as_they_were_compiled(analysis, tmp_path):
    edit = tmp_path / "edit.dl"
    edit.write_text('pointer(value) :- value_width(value, "a symbol that no other rule names").')
    before = stages_of(stock_files(analysis), tmp_path / "before")
    after = stages_of([*stock_files(analysis), edit], tmp_path / "after")
    assert 0 < len(after - before) < len(after) / 3
