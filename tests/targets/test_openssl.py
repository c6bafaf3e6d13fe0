"""The OpenSSL recipe: its figures, its own tests, and the programs that run on it unchanged."""

import json
import os
import re
import shutil
import tempfile
from pathlib import Path

import pytest
from playwright.sync_api import expect

from keymoat.formats.relations import read_derived
from keymoat.review.trails import Stop, Trails
from keymoat.targets.recipe import read_recipe
from support import leaks, tls
from support.browser import go_to, report_of
from support.engines import assert_engines_agree, needs_souffle
from support.machines import Native, has_protection_keys
from support.tools import KEYMOAT, PLAIN_CC, ROOT, TESTS, relation, run

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("openssl")]
needs_keys = pytest.mark.skipif(
    not has_protection_keys(), reason="this is too slow for QEMU, and for mprotect"
)

HOURS = 3 * 3600
LIBRARIES = "libcrypto.so.3", "libssl.so.3"
# OpenSSL picks its assembly by the CPU. These values of OPENSSL_ia32cap hide features from it.
CPUS = {
    "all": "~0:~0",
    "no AVX-512, ADX or SHA": "~0:~0xf02b0000",
    "no AVX": "~0x1000000000000000:0",
}
# Some of OpenSSL's test servers listen on every address, so they get a network with only loopback.
ON_LOOPBACK = ["unshare", "-rn", "sh", "-c", 'ip link set lo up && exec "$@"', "-"]


@pytest.fixture(scope="module")
def out():
    """The folder of `make harden`, so that nothing is built twice."""
    run(KEYMOAT, "harden", "openssl", "--out", ROOT / "out", timeout=HOURS)
    return ROOT / "out" / "openssl"


def test_few_operations_touch_secrets_or_run_open(out):
    summary = json.loads((out / "summary.json").read_text())
    assert summary["crypto_operations"] <= 0.12 * summary["memory_operations"]
    assert summary["exposed_operations"] <= 0.21 * summary["memory_operations"]
    assert summary["warnings"] == 0


def test_no_parser_of_libssl_touches_protected_memory(out):
    # A pre-shared key that the application hands over is an origin, which its parser only wipes.
    rows = relation(out, "crypto_operations")
    files = {row["file"] for row in rows if row["operation"] != "OPENSSL_cleanse"}
    assert "ssl/tls13_enc.c" in files
    assert not files & {"ssl/statem/extensions_srvr.c", "ssl/statem/extensions_cust.c"}


def test_what_only_carries_messages_has_no_gates(out):
    gated = {row["function"] for row in relation(out, "gates")}
    assert "tls1_change_cipher_state" in gated
    assert not gated & {"ssl3_write_bytes", "put_value", "x509_cb", "asn1_item_print_ctx"}


def test_every_secret_has_a_chain_and_every_gate_is_open_code(out):
    trails = Trails(out / "derived")
    for file, line, function, name, *_ in read_derived(out / "derived", "secret_buffers"):
        assert trails.shortest(trails.buffers[Stop(file, int(line), function, "buffer", name)])
    listed = {row["function"] for row in relation(out, "open_functions")}
    opening = [row for row in relation(out, "gates") if row["domain"] or row["kind"] == "guarded"]
    assert {row["function"] for row in opening} <= listed
    assert {row["function"] for row in relation(out, "exposed_code")} <= listed


def test_its_report_shows_a_page_at_a_time(out):
    with report_of(out) as page:
        go_to(page, "Gates")
        expect(page.locator("tbody tr")).to_have_count(200)
        page.get_by_label("Search").fill("ssl_session_st.master_key")
        page.locator("summary").first.click()
        page.locator(".chain li a").last.click()
        expect(page.locator(".chosen")).to_contain_text("master_key")


@needs_souffle
def test_the_engines_agree_on_it(out, tmp_path):
    assert_engines_agree(out, tmp_path, read_recipe("openssl").rules)


@pytest.mark.parametrize("library", LIBRARIES)
def test_the_interface_is_the_plain_one(out, library):
    plain, hardened = (
        run("nm", "-D", "--defined-only", "-j", out / each / "lib" / library).stdout.split()
        for each in ("plain", "hardened")
    )
    assert len(plain) > 500
    assert hardened == plain


@pytest.mark.parametrize("flavour", ["plain", "hardened"])
def test_it_has_the_assembly_for_recent_cpus(out, flavour):
    """Its generators leave that out, and say nothing, if they do not know the compiler."""
    symbols = set(run("nm", "-j", out / flavour / "lib/libcrypto.so.3").stdout.split())
    assert symbols >= {
        "bn_sqrx8x_internal",
        "ecp_nistz256_point_addx",
        "_aesni_ctr32_ghash_6x",
        "sha512_block_data_order_avx2",
        "ChaCha20_8x",
        "poly1305_blocks_avx2",
    }


@pytest.mark.parametrize(
    "use",
    [
        'seal("aes-256-gcm")',
        'seal("chacha20-poly1305")',
        'authenticate("sha256")',
        'authenticate("sha384")',
        'authenticate("sha1")',
        'authenticate("sha3-256")',
        'sign("ed25519")',
        'agree("x25519")',
        'expand("sha256")',
        "power(512)",
        "power(1024)",
        "power(2048)",
    ],
)
@pytest.mark.parametrize("cpu", CPUS)
def test_a_plain_caller_finds_nothing_left(out, use, cpu, machine, probe, tmp_path, monkeypatch):
    for variables in os.environ, machine.environment:
        monkeypatch.setitem(variables, "OPENSSL_ia32cap", CPUS[cpu])
    builds = [
        (PLAIN_CC, ["-w", f"-DUSE={use}", f"-I{at}/include", f"-L{at}/lib", "-lcrypto", rpath])
        for at in (out / "plain", out / "hardened")
        for rpath in [f"-Wl,-z,now,-rpath,{at}/lib"]
    ]
    leaks.compare(TESTS / "targets/callers" / "openssl.c", builds, machine, probe, tmp_path)


@pytest.mark.parametrize(
    "algorithm", ["RSA", "EC -pkeyopt group:P-256", "EC -pkeyopt group:P-384", "ED25519"]
)
@pytest.mark.parametrize("form", ["", "-outform DER", "-traditional", "-aes256 -passout pass:test"])
def test_no_piece_of_a_key_file_is_left_after_signing(out, algorithm, form, tmp_path):
    if (algorithm, form) == ("ED25519", "-traditional"):
        pytest.skip("Ed25519 keys have no traditional form")
    run("openssl", "genpkey", "-algorithm", *algorithm.split(), "-out", "key.pem", cwd=tmp_path)
    run("openssl", "pkey", "-in", "key.pem", *form.split(), "-out", "key", cwd=tmp_path)
    (tmp_path / "text").write_text("text")
    sign = [
        "pkeyutl",
        "-sign",
        "-rawin",
        "-inkey",
        "key",
        "-passin",
        "pass:test",
        "-in",
        "text",
        "-out",
        "signature",
    ]
    # The key is in use when its file is closed. Later, what the plain build leaves of it depends on
    # its bytes: a newline among them cuts short the copy in the PEM reader's line buffer.
    stops = ["--at=syscall:close", "--at=syscall:write", "--at=exit"]
    verify = [KEYMOAT, "verify", "--secret=key.pem", *stops, "--"]
    plain, hardened = (
        run(*verify, out / each / "bin/openssl", *sign, cwd=tmp_path, check=False)
        for each in ("plain", "hardened")
    )
    assert plain.returncode == 3, plain.stderr
    assert hardened.returncode == 0, hardened.stdout + hardened.stderr


@pytest.mark.parametrize(
    "suite_name",
    [
        "TLS_AES_256_GCM_SHA384",
        "TLS_CHACHA20_POLY1305_SHA256",
        "ECDHE-RSA-AES128-GCM-SHA256",
        "ECDHE-RSA-AES128-SHA256",
        "AES128-SHA",
    ],
)
def test_the_record_layer_runs_with_the_private_key_closed(out, suite_name, tmp_path):
    request = ["-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=test", "-keyout", "-"]
    (tmp_path / "both.pem").write_text(run("openssl", "req", *request).stdout)
    at = out / "hardened"
    flags = [f"-I{at}/include", f"-L{at}/lib", "-lssl", "-lcrypto", f"-Wl,-rpath,{at}/lib"]
    run(PLAIN_CC, TESTS / "targets/callers" / "records.c", *flags, cwd=tmp_path)
    machine = Native(KEYMOAT_BACKEND="count", OPENSSL_CONF=os.devnull)
    done = machine.run([tmp_path / "a.out", "both.pem", suite_name, "50"], tmp_path)
    assert done.returncode == 0, done.stderr
    session, private_key = (
        [*map(int, re.findall(rf"(\d+) of them opened {domain}", done.stderr))]
        for domain in ("session", "private_key")
    )
    (_, for_records), (for_handshake, also_for_records) = session, private_key
    assert for_handshake > 0
    assert for_records >= 100
    assert also_for_records == 0


def test_no_gate_of_the_record_layer_has_the_private_key(out):
    layers = "ssl/record/", "crypto/modes/", "providers/implementations/ciphers/"
    gates = [row for row in relation(out, "gates") if row["file"].startswith(layers)]
    always = {(row["domain"], row["function"]) for row in gates if row["kind"] != "widened"}
    assert any(domain == "session" for domain, _ in always)
    assert [function for domain, function in always if domain == "private_key"] == []


@pytest.fixture
def site():
    """A server that starts as root must be able to read this as nobody."""
    with tempfile.TemporaryDirectory() as name:
        Path(name).chmod(0o755)
        yield Path(name)


def readable_at_each_moment(server):
    key = server.folder / "key.pem"
    found = {"idle": server.readable([key])}
    for version in tls.VERSIONS:
        log = server.folder / f"{version.name}.log"
        context = tls.client(version, log)
        randoms = tls.note_server_randoms(context)
        with (
            tls.fetch_page(context, server.port) as first,
            tls.fetch_page(context, server.port, first.session) as resumed,
        ):
            assert resumed.session_reused
            assert first.cipher()[0] in ("ECDHE-RSA-AES128-GCM-SHA256", "TLS_AES_256_GCM_SHA384")
            secrets = [key, *tls.secrets_of(log, randoms, server.folder)]
            found[f"{version.name} open"] = server.readable(secrets)
        found[f"{version.name} closed"] = server.readable(secrets)
    return found


@needs_keys
@pytest.mark.parametrize("name", ["nginx", "apache"])
def test_a_server_keeps_no_secret_readable(out, name, site):
    with tls.serving(name, out / "plain", site / "plain") as server:
        plain = readable_at_each_moment(server)
    assert all("key.pem" in found for found in plain.values())
    assert all(len(plain[f"{version.name} open"]) > 2 for version in tls.VERSIONS)

    with tls.serving(name, out / "hardened", site / "hardened") as server:
        assert not any(readable_at_each_moment(server).values())
        contexts = [tls.client(version) for version in tls.VERSIONS]
        workers = server.workers()
        for number in range(10_000):
            tls.fetch_page(contexts[number % 2], server.port).close()
            if number == 5_000:
                assert workers <= server.workers()
                server.reload()
        assert not any(readable_at_each_moment(server).values())
    log = (site / "hardened" / "error.log").read_text()
    # The limit of locked memory is the machine's.
    assert not re.search(
        r"keymoat: (?!cannot lock)|\b(error|crit|alert|emerg)\]|signal \w+ \(11", log
    ), log


@needs_keys
@pytest.mark.parametrize("flags", [[], ["--in-libssl"]], ids=["server", "libssl"])
def test_planted_bugs_give_the_key_away_only_when_plain(out, flags):
    shown = run(ROOT / "examples/heartbleed/run", *flags, timeout=HOURS).stdout
    assert re.findall("RECOVERED|nothing of", shown) == ["RECOVERED"] * 2 + ["nothing of"] * 2


@pytest.fixture(scope="module")
def suite(out, tmp_path_factory):
    """Runs OpenSSL's own tests, built by an ordinary compiler, on the libraries of a prefix."""
    tree = tmp_path_factory.mktemp("suite")
    run("tar", "-xf", out / "work/source.tar", "--strip-components=1", cwd=tree)
    settings = ["linux-x86_64", "shared", "--openssldir=/usr/lib/ssl", "-O1", f"CC={PLAIN_CC}"]
    run("./Configure", *settings, cwd=tree)
    run("make", f"-j{os.cpu_count()}", cwd=tree, timeout=HOURS)

    def run_on(prefix, *wrapper):
        for library in (prefix / "lib").glob("*.so.*"):
            shutil.copy(library, tree)
        variables = {"SRCTOP": ".", "BLDTOP": ".", "HARNESS_JOBS": str(os.cpu_count())}
        environment = os.environ | variables | {"PERL": "perl", "KEYMOAT_BACKEND": "pkey"}
        command = [*ON_LOOPBACK, *wrapper, "perl", "test/run_tests.pl"]
        done = run(*command, cwd=tree, env=environment, timeout=HOURS)
        assert "keymoat: blocked" not in done.stdout + done.stderr
        assert "Result: PASS" in done.stdout
        return sorted(re.findall(r"^(\d+-test\S+) \.+ (ok|skipped)", done.stdout, re.MULTILINE))

    return run_on


@needs_keys
def test_its_own_tests_give_the_same_results(out, suite):
    plain = suite(out / "plain")
    assert len(plain) > 250
    assert suite(out / "hardened") == plain


@needs_keys
def test_an_audit_of_its_own_tests_logs_nothing(out, suite):
    run(KEYMOAT, "harden", "openssl", "--audit", "--out", out.parent, timeout=HOURS)
    assert len(suite(out / "audit", KEYMOAT, "audit", "--")) > 250
