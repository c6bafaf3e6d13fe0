"""What users have stored in each released format still opens, and means the same.

The files in formats/1/ are frozen. Their results were written by the first release.
"""

import shutil
import tarfile

import pytest

from support.tools import KEYMOAT, KEYMOAT_CC, TESTS, on_path, relation, run

CHAIN = """\
main.c:15: 'schedule' is secret:
  tags.toml:3  cryptotag(field 'key' of 'session')
  main.c:22    session
  main.c:16    vendor_expand  (in seal)
  main.c:15    schedule  (in seal)
"""


@pytest.fixture
def folder(tmp_path):
    copy = shutil.copytree(TESTS / "formats" / "1", tmp_path / "stored")
    with tarfile.open(copy / "results.tar.xz") as archive:
        archive.extractall(copy / "old")
    return copy


def test_results_open_in_every_command(folder):
    old = folder / "old" / "seal.keymoat"
    assert run(KEYMOAT, "explain", old, "schedule").stdout == CHAIN
    assert "'session'" in run(KEYMOAT, "spread", old).stdout
    run(KEYMOAT, "report", old)
    assert "vendor_expand(schedule, secret);" in (old / "report.html").read_text()


def test_tags_rules_and_an_allow_list_mean_what_they_did(folder):
    flags = ["--keymoat-tags=tags.toml", "--keymoat-rules=rules.dl"]
    run(KEYMOAT_CC, "-O2", "main.c", "vendor.S", *flags, "-o", "seal", cwd=folder)
    old, new = folder / "old" / "seal.keymoat", folder / "seal.keymoat"
    assert relation(new, "secret_buffers") == relation(old, "secret_buffers")
    assert (new / "derived" / "expander.csv").read_text() == "vendor_expand\n"
    run(KEYMOAT, "diff", old, new)
    arguments = ["--allow=allow.toml", "--stdin={key}", "--at=syscall:write", "--", "./seal"]
    said = run(KEYMOAT, "verify", *arguments, cwd=folder, env=on_path()).stdout
    assert "global 'order': 4 bytes, verdict (allow.toml:3)" in said


def test_a_recipe_builds_over_its_old_results(folder, tmp_path):
    shutil.copytree(folder / "old" / "seal.keymoat", tmp_path / "out" / "recipe")
    done = run(KEYMOAT, "harden", folder / "recipe.toml", "--source", folder, cwd=tmp_path)
    assert "the plain build leaks, and the hardened one does not" in done.stderr
