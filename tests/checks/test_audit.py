"""Audit builds, `keymoat audit`, and libraries that are granted access."""

import json
import re

import pytest

from support.machines import Native
from support.tools import KEYMOAT, KEYMOAT_CC, PLAIN_CC, SUPPORT, TESTS, refusal, relation, run

pytestmark = pytest.mark.xdist_group("audit")

CHECKS = TESTS / "checks"
USER = CHECKS / "vendor_user.c"
FOUND, KILLED = 3, 139


@pytest.fixture
def link(tmp_path):
    (tmp_path / "key").write_text("a throw-away key of 32 bytes....")
    run(PLAIN_CC, "-O1", "-shared", "-fPIC", CHECKS / "vendor.c", "-o", tmp_path / "libvendor.so")

    def link(name, *flags, compiler=KEYMOAT_CC):
        rules = [] if compiler == PLAIN_CC else [f"--keymoat-rules={CHECKS / 'wrong_model.dl'}"]
        inputs = [f"-I{SUPPORT}", USER, tmp_path / "libvendor.so", *rules]
        done = run(compiler, "-O2", *inputs, *flags, "-o", name, cwd=tmp_path)
        assert compiler == PLAIN_CC or "warning" not in done.stderr
        return [tmp_path / name, "key"]

    return link


def test_it_answers_in_json(link, tmp_path):
    command = [KEYMOAT, "audit", "--json", "--", *link("audit", "--keymoat-audit")]
    done = Native(KEYMOAT_BACKEND="mprotect").run(command, tmp_path)
    answer = json.loads(done.stdout)
    assert (done.returncode, answer["status"], answer["proposal"]) == (FOUND, 0, "proposed.dl")
    assert answer["accesses"]
    for access in answer["accesses"]:
        assert access["rule"] in (tmp_path / "proposed.dl").read_text()
        assert access["line"]["file"].endswith("vendor_user.c")


def test_a_wrong_model_becomes_a_proposal_that_fixes_it(link, machine, tmp_path):
    expected = Native().run(link("plain", compiler=PLAIN_CC), tmp_path).stdout
    assert machine.run(link("wrong"), tmp_path).returncode != 0

    done = machine.run([KEYMOAT, "audit", "--", *link("audit", "--keymoat-audit")], tmp_path)
    assert (done.returncode, done.stdout) == (FOUND, expected)
    marks = [
        (at, text.partition("// blocked: ")[2])
        for at, text in enumerate(USER.read_text().split("\n"), 1)
    ]
    logged = re.findall(r"vendor_user.c:(\d+): (.*) 'key' \(.*vendor_user.c:10\)", done.stderr)
    assert [int(line) for line, _ in logged] == [line for line, mark in marks if mark]
    assert all(marks[int(line) - 1][1] in what for line, what in logged)

    accepted = "--keymoat-rules=proposed.dl"
    again = machine.run([KEYMOAT, "audit", *link("audit", "--keymoat-audit", accepted)], tmp_path)
    assert (again.returncode, again.stderr) == (0, "keymoat: the audit logged nothing\n")
    done = machine.run(link("fixed", accepted), tmp_path)
    assert (done.returncode, done.stdout) == (0, expected)
    secrets = {row["name"] for row in relation(tmp_path / "fixed.keymoat", "secret_buffers")}
    assert secrets == {"key", "copy"}


def test_an_audit_build_on_its_own_says_what_it_is(link, machine, tmp_path):
    done = machine.run(link("audit", "--keymoat-audit", "-DONLY_THE_LIBRARY"), tmp_path)
    assert done.returncode == 0
    assert done.stderr.startswith("keymoat: this is an audit build, which protects nothing")
    assert re.search(r"let through a read of 'key' .* by vendor_seal", done.stderr)


def test_nothing_turns_a_normal_build_into_an_audit_build(link, tmp_path):
    said = refusal(KEYMOAT, "audit", "--", *link("normal", "-DONLY_THE_LIBRARY"), cwd=tmp_path)
    assert "keymoat: blocked a read" in said
    assert "it ran no audit build" in said


def test_it_follows_children_and_keeps_an_earlier_proposal(link, tmp_path):
    link("audit", "--keymoat-audit", "-DONLY_THE_LIBRARY")
    (tmp_path / "proposed.dl").write_text("accepted")
    said = refusal(KEYMOAT, "audit", "sh", "-c", "(sleep 0.2; ./audit key) &", cwd=tmp_path)
    assert "review proposed-2.dl" in said
    assert (tmp_path / "proposed.dl").read_text() == "accepted"


def test_a_fact_about_a_line_that_has_moved_earns_a_warning(link, tmp_path):
    (tmp_path / "old.dl").write_text('reads_secret_at("vendor_user.c", 1, "code").')
    inputs = [f"-I{SUPPORT}", USER, "libvendor.so", f"--keymoat-rules={CHECKS / 'wrong_model.dl'}"]
    done = run(KEYMOAT_CC, *inputs, "--keymoat-rules=old.dl", cwd=tmp_path)
    assert done.stderr.startswith("vendor_user.c:1: warning: a rules file says")


def test_a_grant_lets_in_the_named_library_and_nothing_else(link, machine, tmp_path):
    only = "-DONLY_THE_LIBRARY"
    expected = Native().run(link("plain", only, compiler=PLAIN_CC), tmp_path).stdout
    done = machine.run(link("granted", only, "--keymoat-grant=libvendor.so"), tmp_path)
    assert (done.returncode, done.stdout, done.stderr) == (0, expected, "")
    releases = relation(tmp_path / "granted.keymoat", "declassified")
    assert ("libvendor.so", "granted_library") in [(row["name"], row["reason"]) for row in releases]
    assert (
        machine.run(link("other", only, "--keymoat-grant=libven.so"), tmp_path).returncode == KILLED
    )

    (tmp_path / "fill.dl").write_text('writes_secret_at("vendor_user.c", 16, "call").')
    flags = ["--keymoat-grant=libvendor.so", "--keymoat-rules=fill.dl"]
    done = machine.run(link("reads_too", *flags), tmp_path)
    assert done.returncode == KILLED
    assert "by main" in done.stderr
