"""Both engines derive the same relations."""

import pytest

from support.engines import assert_engines_agree, needs_souffle
from support.tools import KEYMOAT, analyze, programs, refusal, run


@needs_souffle
@pytest.mark.parametrize(
    "source", programs("leaks") + programs("analysis"), ids=lambda source: source.stem
)
def test_the_engines_agree(source, tmp_path):
    analyze(source, tmp_path / "results")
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
