"""The OpenSSL recipe: its figures, its gates and its interface."""

import json
import os
import re

import pytest
from playwright.sync_api import expect

from keymoat.formats.relations import read_derived
from keymoat.review.trails import Stop, Trails
from keymoat.targets.recipe import read_recipe
from support.browser import go_to, report_of
from support.engines import assert_engines_agree, needs_souffle
from support.machines import Native
from support.openssl import CALLERS, flags_for, make_key
from support.tools import PLAIN_CC, relation, run

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("openssl")]

LIBRARIES = "libcrypto.so.3", "libssl.so.3"


def test_few_operations_touch_secrets_or_run_open(openssl):
    summary = json.loads((openssl / "summary.json").read_text())
    assert summary["crypto_operations"] <= 0.20 * summary["memory_operations"]
    assert summary["exposed_operations"] <= 0.30 * summary["memory_operations"]
    assert summary["warnings"] == 0


def test_no_parser_of_libssl_touches_protected_memory(openssl):
    # A pre-shared key that the application hands over is an origin, which its parser only wipes.
    rows = relation(openssl, "crypto_operations")
    files = {row["file"] for row in rows if row["operation"] != "OPENSSL_cleanse"}
    assert "ssl/tls13_enc.c" in files
    assert not files & {"ssl/statem/extensions_srvr.c", "ssl/statem/extensions_cust.c"}


def test_what_only_carries_messages_has_no_gates(openssl):
    gated = {row["function"] for row in relation(openssl, "gates")}
    assert "tls1_change_cipher_state" in gated
    assert not gated & {"ssl3_write_bytes", "x509_cb", "asn1_item_print_ctx"}


def test_every_secret_has_a_chain_and_every_gate_is_open_code(openssl):
    trails = Trails(openssl / "derived")
    for file, line, function, name, *_ in read_derived(openssl / "derived", "secret_buffers"):
        assert trails.shortest(trails.buffers[Stop(file, int(line), function, "buffer", name)])
    listed = {row["function"] for row in relation(openssl, "open_functions")}
    opening = [
        row for row in relation(openssl, "gates") if row["domain"] or row["kind"] == "guarded"
    ]
    assert {row["function"] for row in opening} <= listed
    assert {row["function"] for row in relation(openssl, "exposed_code")} <= listed


def test_its_report_shows_a_page_at_a_time(openssl):
    with report_of(openssl) as page:
        go_to(page, "Gates")
        expect(page.locator("tbody tr")).to_have_count(200)
        page.get_by_label("Search").fill("ssl_session_st.master_key")
        page.locator("summary").first.click()
        page.locator(".chain li a").last.click()
        expect(page.locator(".chosen")).to_contain_text("master_key")


@needs_souffle
def test_the_engines_agree_on_it(openssl, tmp_path):
    assert_engines_agree(openssl, tmp_path, read_recipe("openssl").rules)


@pytest.mark.parametrize("library", LIBRARIES)
def test_the_interface_is_the_plain_one(openssl, library):
    plain, hardened = (
        run("nm", "-D", "--defined-only", "-j", openssl / each / "lib" / library).stdout.split()
        for each in ("plain", "hardened")
    )
    assert len(plain) > 500
    assert hardened == plain


@pytest.mark.parametrize("flavour", ["plain", "hardened"])
def test_it_has_the_assembly_for_recent_cpus(openssl, flavour):
    """Its generators leave that out, and say nothing, if they do not know the compiler."""
    symbols = set(run("nm", "-j", openssl / flavour / "lib/libcrypto.so.3").stdout.split())
    assert symbols >= {
        "bn_sqrx8x_internal",
        "ecp_nistz256_point_addx",
        "_aesni_ctr32_ghash_6x",
        "sha512_block_data_order_avx2",
        "ChaCha20_8x",
        "poly1305_blocks_avx2",
    }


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
def test_the_record_layer_runs_with_the_private_key_closed(openssl, suite_name, tmp_path):
    make_key(openssl, "rsa:2048", tmp_path)
    run(PLAIN_CC, CALLERS / "records.c", *flags_for(openssl / "hardened"), cwd=tmp_path)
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


def test_no_gate_of_the_record_layer_has_the_private_key(openssl):
    layers = "ssl/record/", "crypto/modes/", "providers/implementations/ciphers/"
    gates = [row for row in relation(openssl, "gates") if row["file"].startswith(layers)]
    always = {(row["domain"], row["function"]) for row in gates if row["kind"] != "widened"}
    assert any(domain == "session" for domain, _ in always)
    assert [function for domain, function in always if domain == "private_key"] == []
