"""Hardened programs on hardened libraries, with no model but the library's own summary."""

import functools
import shutil

import pytest

from keymoat.analysis.engine import ANALYSES
from keymoat.formats import summaries
from keymoat.support import layout
from support import leaks
from support.expectations import check_expectations
from support.machines import Native
from support.tools import KEYMOAT_CC, PLAIN_CC, SUPPORT, TESTS, programs, refusal, relation, run

pytestmark = pytest.mark.xdist_group("summaries")

HERE = TESTS / "summaries"
CALLERS = programs("summaries/callers")
NAME = "libsafe.so.1"
FOLDS_A_KEY = """
#include <stdio.h>
#include "safe.h"
int main(int argc, char **argv) {
  uint8_t key[32] = {argc}, folded[32];
#pragma tainter cryptotag(key)
  safe_fold(folded, key, sizeof key);
  CALL;
  return puts("ran") < 0;
}
"""


def build_library(compiler, folder, *more, source=HERE / "safe.c"):
    folder.mkdir(exist_ok=True)
    flags = ["-O2", "-shared", "-fPIC", f"-I{SUPPORT}", f"-I{HERE}", f"-Wl,-soname,{NAME}"]
    flags += [f"--keymoat-rules={HERE / 'safe.dl'}"] if compiler == KEYMOAT_CC else []
    run(compiler, *flags, source, *more, "-o", NAME, cwd=folder)
    (folder / "libsafe.so").unlink(missing_ok=True)
    (folder / "libsafe.so").symlink_to(NAME)
    return folder


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    @functools.cache
    def built(analysis=None, domains=1):
        folder = tmp_path_factory.mktemp("library")
        if not analysis:
            return build_library(PLAIN_CC, folder)
        more = ["-DTWO_DOMAINS"] * (domains - 1)
        return build_library(KEYMOAT_CC, folder, f"--keymoat-analysis={analysis}", *more)

    return built


def linked_to(folder):
    return [f"-I{HERE}", f"-L{folder}", "-lsafe", f"-Wl,-rpath,{folder}"]


def link(folder, library, call="", *more, check=run):
    flags = [f"-DCALL={call}", "-xc", "-", *linked_to(library), *more]
    return check(KEYMOAT_CC, *flags, input=FOLDS_A_KEY, cwd=folder)


def compare(source, library, hardened, flags, machine, probe, folder):
    builds = [(PLAIN_CC, linked_to(library())), (KEYMOAT_CC, [*flags, *linked_to(hardened)])]
    leaks.compare(source, builds, machine, probe, folder)
    assert not [
        row
        for row in relation(folder / "b.keymoat", "unmodelled_calls")
        if row["name"].startswith("safe_")
    ]
    check_expectations(source, folder / "b.keymoat")


@pytest.mark.parametrize("source", CALLERS, ids=lambda path: path.stem)
@pytest.mark.parametrize(
    ("of_library", "of_program", "domains"),
    [
        ("whole", "whole", 1),
        ("modular", "modular", 2),
        pytest.param("whole", "modular", 1, marks=pytest.mark.slow),
        pytest.param("whole", "modular", 2, marks=pytest.mark.slow),
        pytest.param("modular", "whole", 1, marks=pytest.mark.slow),
        pytest.param("modular", "whole", 2, marks=pytest.mark.slow),
    ],
)
def test_nothing_leaks(
    source, of_library, of_program, domains, library, with_keys, probe, tmp_path
):
    flags = ["-O2", f"--keymoat-analysis={of_program}"]
    compare(source, library, library(of_library, domains), flags, with_keys, probe, tmp_path)


@pytest.mark.parametrize("analysis", ANALYSES)
def test_a_program_with_labels_lends_them(analysis, library, probe, tmp_path):
    flags, machine = [SUPPORT / "second_domain.c"], Native(KEYMOAT_BACKEND="mprotect")
    compare(
        HERE / "callers/contexts.c", library, library(analysis), flags, machine, probe, tmp_path
    )


@pytest.mark.parametrize("analysis", ANALYSES)
def test_the_summary_says_what_flows_where(analysis, library):
    rows = relation(library(analysis) / f"{NAME}.keymoat", "library_summary")
    claims = {(row["function"], row["claim"], row["port"], row["detail"]) for row in rows}
    assert claims >= {
        ("safe_cipher_init", "key", "$Arg(1)", "default"),
        ("safe_cipher_init", "secret", "$Arg(0)", "default"),
        ("safe_box_subkey", "secret", "$Arg(1)", "default"),
        ("safe_unhex", "decoded_from", "$Arg(0)", "$Arg(1)"),
        ("safe_remember", "kept", "$Arg(0)", ""),
        ("safe_reader_new", "retained", "$Arg(0)", ""),
    }
    assert not {each[:3] for each in claims} & {
        ("safe_cipher_xor", "secret", "$Arg(1)"),
        ("safe_fold", "secret", "$Arg(0)"),
        ("safe_fold", "kept", "$Arg(1)"),
        ("safe_box_init", "retained", "$Arg(1)"),
    }


def test_the_program_shares_the_librarys_domains(library, probe, tmp_path):
    source, flags = HERE / "callers/contexts.c", linked_to(library("modular", 2))
    leaks.build(KEYMOAT_CC, source, flags, probe, tmp_path / "program")
    rows = relation(tmp_path / "program.keymoat", "secret_buffers")
    assert {row["domain"] for row in rows if row["name"] == "box"} == {"boxes"}
    (tmp_path / "key").write_bytes(leaks.MESSAGE)
    machine = Native(KEYMOAT_BACKEND="count", PROBE_DUMP=str(tmp_path / "dump"))
    counts = machine.run(["sh", "-c", "./program key key >output"], tmp_path).stderr
    assert counts.count("of them opened boxes") == 1


@pytest.mark.parametrize("analysis", ANALYSES)
def test_a_copy_that_the_library_cannot_protect_fails_the_link(analysis, library, tmp_path):
    said = link(tmp_path, library(analysis), "safe_remember(key)", check=refusal)
    assert f"'key' is secret, and is passed to 'safe_remember', and {NAME} may keep a copy" in said


def test_a_model_takes_the_place_of_the_summary(library, tmp_path):
    (tmp_path / "r.dl").write_text('emits("safe_remember", $Arg(0)).')
    link(tmp_path, library("whole"), "safe_remember(key)", "--keymoat-rules=r.dl")
    rows = relation(tmp_path / "a.out.keymoat", "declassified")
    assert "emitted" in {row["reason"] for row in rows}


@pytest.fixture
def installed(library, tmp_path):
    """A program, and its own copy of the hardened library."""
    folder = shutil.copytree(library("whole"), tmp_path / "lib", symlinks=True)
    shutil.rmtree(folder / f"{NAME}.keymoat")
    run("strip", folder / NAME)
    link(tmp_path, folder, "", "-Wl,--as-needed,--gc-sections")
    assert run(tmp_path / "a.out").stdout == "ran\n"
    return tmp_path / "a.out", folder


def test_the_plain_library_is_refused_at_the_start(installed, library):
    program, folder = installed
    shutil.copy(library() / NAME, folder)
    said = f"keymoat: error: {NAME} is not hardened, and this program was linked with one that is"
    assert refusal(program) == said


def rebuild(folder, old, new):
    text = (HERE / "safe.c").read_text()
    assert old in text
    (folder / "safe.c").write_text(text.replace(old, new))
    build_library(KEYMOAT_CC, folder, source=folder / "safe.c")


def test_a_library_with_other_flows_is_refused_at_the_start(installed):
    program, folder = installed
    rebuild(folder, "memcpy(folded, state,", "safe_remember(state), memcpy(folded, state,")
    assert f"{NAME} has another summary of 'safe_fold'" in refusal(program)


def test_a_release_with_the_same_flows_needs_no_new_link(installed):
    program, folder = installed
    rebuild(folder, "data[i] * 3", "data[i] * 5")
    assert run(program).stdout == "ran\n"


def test_the_summary_of_another_build_is_refused_at_the_link(installed, tmp_path):
    _, folder = installed
    notes, section = tmp_path / "notes", ".note.keymoat"
    run(layout.OBJCOPY, f"--dump-section={section}={notes}", folder / NAME)
    rebuild(folder, "data[i] * 3", "data[i] * 5")
    run(layout.OBJCOPY, f"--update-section={section}={notes}", folder / NAME)
    said = link(tmp_path, folder, check=refusal)
    assert said.endswith("its summary was made for another build; harden the library again")
    assert not (tmp_path / "a.out").exists()


def test_a_damaged_summary_is_refused_at_the_link(installed, tmp_path):
    _, folder = installed
    content = (folder / NAME).read_bytes()
    assert content.count(b"keymoat\0\x78\x9c") == 1
    (folder / NAME).write_bytes(content.replace(b"keymoat\0\x78\x9c", b"keymoat\0\x78\x00"))
    assert "its summary is damaged" in link(tmp_path, folder, check=refusal)


def test_a_summary_of_another_format_is_refused(library, monkeypatch):
    path = library("whole") / NAME
    assert summaries.read_summary(path).library == NAME
    monkeypatch.setattr(summaries, "FORMAT", 2)
    with pytest.raises(summaries.KeymoatError, match="in format 1, and this keymoat reads 2"):
        summaries.read_summary(path)


@pytest.fixture(scope="module")
def encrypted_library(tmp_path_factory):
    return build_library(
        KEYMOAT_CC, tmp_path_factory.mktemp("library"), "--keymoat-protect=encrypt"
    )


@pytest.mark.parametrize("source", CALLERS, ids=lambda path: path.stem)
def test_an_encrypted_program_runs_on_an_encrypted_library(
    source, library, encrypted_library, probe, tmp_path
):
    flags = ["-O2", "--keymoat-protect=encrypt"]
    compare(source, library, encrypted_library, flags, Native(), probe, tmp_path)


def test_a_process_has_one_mode(library, encrypted_library, tmp_path):
    said = link(tmp_path, encrypted_library, check=refusal)
    assert "it was not linked with --keymoat-protect=keys" in said
    link(tmp_path, library("whole"))
    done = Native(LD_PRELOAD=str(encrypted_library / NAME)).run(["./a.out"], tmp_path)
    assert done.returncode == 1
    assert "must all be linked with the same --keymoat-protect" in done.stderr
