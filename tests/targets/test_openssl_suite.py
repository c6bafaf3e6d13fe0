"""OpenSSL's own tests, built by an ordinary compiler, on the libraries of each build."""

import os
import re
import shutil

import pytest

from support.openssl import BACKEND, HOURS, ON_LOOPBACK
from support.tools import KEYMOAT, PLAIN_CC, run

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("openssl")]


@pytest.fixture(scope="module")
def suite(openssl, tmp_path_factory):
    tree = tmp_path_factory.mktemp("suite")
    run("tar", "-xf", openssl / "work/source.tar", "--strip-components=1", cwd=tree)
    settings = ["linux-x86_64", "shared", "--openssldir=/usr/lib/ssl", "-O1", f"CC={PLAIN_CC}"]
    run("./Configure", *settings, cwd=tree)
    run("make", f"-j{os.cpu_count()}", cwd=tree, timeout=HOURS)

    def run_on(prefix, *wrapper):
        for library in (prefix / "lib").glob("*.so.*"):
            shutil.copy(library, tree)
        variables = {"SRCTOP": ".", "BLDTOP": ".", "HARNESS_JOBS": str(os.cpu_count())}
        environment = os.environ | variables | {"PERL": "perl", "KEYMOAT_BACKEND": BACKEND}
        command = [*ON_LOOPBACK, *wrapper, "perl", "test/run_tests.pl"]
        done = run(*command, cwd=tree, env=environment, timeout=HOURS)
        assert "keymoat: blocked" not in done.stdout + done.stderr
        assert "Result: PASS" in done.stdout
        return sorted(re.findall(r"^(\d+-test\S+) \.+ (ok|skipped)", done.stdout, re.MULTILINE))

    return run_on


def test_its_own_tests_give_the_same_results(openssl, suite):
    plain = suite(openssl / "plain")
    assert len(plain) > 250
    assert suite(openssl / "hardened") == plain


@pytest.mark.parametrize("window", ["512", "32"])
def test_its_own_tests_pass_sealed(openssl, suite, window):
    sealed = ["env", "KEYMOAT_SEAL=1", f"KEYMOAT_SEAL_WINDOW_KIB={window}"]
    assert len(suite(openssl / "hardened", *sealed)) > 250


def test_an_audit_of_its_own_tests_logs_nothing(openssl, suite):
    run(KEYMOAT, "harden", "openssl", "--audit", "--out", openssl.parent, timeout=HOURS)
    assert len(suite(openssl / "audit", KEYMOAT, "audit", "--")) > 250
