"""The tests that come with each program, on its plain build and on its hardened one."""

import os
import re

import pytest

from keymoat.support import layout
from support.openssl import BACKEND, HOURS, ON_LOOPBACK
from support.tools import hardened, run

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("openssl")]

# sshd gets an account to log in to, and one to drop its rights to.
WITH_ACCOUNTS = """
mount -t tmpfs -o mode=755 none /var && mkdir /var/empty /var/root
printf '%s\\n' root:x:0:0::/var/root:/bin/sh sshd:x:1:1::/var/empty:/bin/false >/var/passwd
echo 'root:*:::::::' >/var/shadow
mount --bind /var/passwd /etc/passwd && mount --bind /var/shadow /etc/shadow
"""
# Those that use an agent or a host key.
OPENSSH_TESTS = (
    "agent agent-restrict agent-subprocess agent-timeout connect connect-privsep cert-hostkey "
    "hostkey-agent hostkey-rotate keytype keyscan reconfigure reexec sshsig transfer try-ciphers"
)
# The whole of it takes an hour.
MBEDTLS_FILTER = r"Default\|TLS: password\|Session resume\|Authentication\|TLS 1.3 m->m: re"

# A script that runs in a copy of the tree, what the line of a result looks like, and how many pass.
SUITES = {
    "lighttpd": (
        """
        cp "$PREFIX/sbin/lighttpd" build/build/ && cp build/tests/*-responder tests/ 2>/dev/null
        export srcdir="$PWD/tests" top_builddir="$PWD/build" && cd build/tests
        sh "$srcdir/prepare.sh" && prove -v -I"$srcdir" "$srcdir"/*.t
        """,
        r"^((?:not )?ok) \d+ - (.*)",  # Their numbers follow the order of a Perl hash.
        200,
    ),
    "mbedtls": (
        f"""
        cp "$PREFIX/bin/ssl_server2" programs/ssl/ && cd tests
        OPENSSL=openssl ./ssl-opt.sh -f '{MBEDTLS_FILTER}'
        """,
        r"^(.+?) \.+ (PASS|FAIL|SKIP)$",
        50,
    ),
    "memcached": (
        # Only a debug build knows this option of the harness, and can move its clock.
        """
        sed -i 's/ -o relaxed_privileges//' t/lib/MemcachedTest.pm
        rm $(grep -l 'mem_move_time' t/*.t)
        cp "$PREFIX/bin/memcached" memcached-debug && prove -j8 t/*.t
        """,
        r"^(t/\S+) \.+ (ok|skipped|Dubious|Failed)",
        70,
    ),
    "openssh": (
        f"""{WITH_ACCOUNTS}
        make -j2 regress-prep regress-binaries >/dev/null
        cp "$PREFIX"/*bin/* "$PREFIX"/libexec/* .
        make t-exec BUILDDIR="$PWD" TEST_SSH_UNSAFE_PERMISSIONS=1 LTESTS='{OPENSSH_TESTS}'
        """,
        r"^(ok|failed) (.*)",
        len(OPENSSH_TESTS.split()),
    ),
    "wolfssl": (
        """
        export LD_LIBRARY_PATH="$PREFIX/lib"  # Its certificates ran out in 2026.
        for each in wolfcrypt/test/.libs/testwolfcrypt testsuite/.libs/*.test tests/.libs/*.test
        do faketime -m 2024-08-01 stdbuf -oL "$each"; done
        """,
        r"^\s*(.+?)\s+(?:test )?(passed|failed|skipped)\b",
        300,
    ),
}


@pytest.mark.parametrize("name", SUITES)
def test_its_own_tests_give_the_same_results(name, tmp_path):
    run(layout.INSTALL_PACKAGES, "these", "faketime")
    out, (script, line, least) = hardened(name), SUITES[name]

    def results(flavour):
        tree = tmp_path / flavour
        run("cp", "-a", out / "work/source", tree)
        variables = os.environ | {"PREFIX": str(out / flavour), "KEYMOAT_BACKEND": BACKEND}
        command = [*ON_LOOPBACK, "sh", "-c", script]
        done = run(*command, cwd=tree, env=variables, check=False, timeout=HOURS)
        (tmp_path / f"{flavour}.log").write_text(done.stdout + done.stderr)
        assert "keymoat: blocked" not in done.stdout + done.stderr
        return sorted(re.findall(line, done.stdout, re.MULTILINE))

    plain = results("plain")
    assert sum(bool({"ok", "PASS", "passed"} & set(each)) for each in plain) >= least
    assert results("hardened") == plain
