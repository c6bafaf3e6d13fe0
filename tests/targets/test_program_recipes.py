"""The recipes whose check logs in, signs or encrypts, and ends with `verify`."""

import json
import sys

import pytest

from keymoat.analysis.request import Request
from keymoat.targets.recipe import read_recipe
from keymoat.targets.target import Target
from support.engines import assert_engines_agree, needs_souffle
from support.tools import KEYMOAT, ROOT, hardened, relation, run

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("openssl")]

# Where the password or the key is first kept, and where it is used last.
ENDS = {
    "lighttpd": {"fdevent_load_file", "mod_auth_check_basic", "buffer_realloc"},
    "memcached": {"authfile_load", "do_cache_alloc"},
    "nginx": {"ngx_ssl_read_password_file", "ngx_ssl_new_session", "ngx_shm_alloc"},
    "openssh": {"handle_conn_read", "sshbuf_get_string", "sshkey_shield_private"},
    "wolfssl": {"AllocDer", "wc_AesSetKeyLocal"},
    "libxcrypt": {"SHA512_Transform", "alloc_region"},
    "mbedtls": {"mbedtls_pk_load_file", "mbedtls_mpi_grow", "aes_ctx_alloc"},
    "minisign": {"seckey_load", "crypto_hash_sha512_update"},
    "vsftpd": {"vsf_sysutil_map_anon_pages", "SHA512_Transform"},
    "opensmtpd": {"iobuf_init", "smtp_rfc4954_auth_plain", "imsg_get", "SHA512_Transform"},
}


@pytest.mark.parametrize("name", ENDS)
def test_it_passes_its_checks_with_the_whole_path_protected(name):
    out = hardened(name)
    assert (out / "work/verify.done").exists()
    assert ENDS[name] <= {row["function"] for row in relation(out, "secret_buffers")}
    assert json.loads((out / "summary.json").read_text())["errors"] == 0


@pytest.mark.parametrize(
    ("name", "mode"),
    [
        *((name, "mask") for name in ("libsodium", "mbedtls", "openssl", "wolfssl")),
        *(
            (name, "encrypt")
            for name in ("lighttpd", "mbedtls", "memcached", "minisign", "openssh")
        ),
    ],
)
def test_it_passes_its_checks_in_another_mode(name, mode):
    out = hardened(name, mode)
    assert (out / "work/verify.done").exists()
    assert relation(out, "coded_accesses")


def test_a_server_protects_the_work_area_of_yescrypt():
    """It is unmapped after use, so only a stop before that can see it."""
    out = hardened("vsftpd")
    verify = [KEYMOAT, "verify", "--key-format=text", "--program=vsftpd", "--at=syscall:munmap"]
    login = [sys.executable, ROOT / "pipelines/recipes/callers/login.py", "vsftpd"]
    plain, protected = (
        run(*verify, "--", *login, out / each, "{key}", "yescrypt", check=False, timeout=3600)
        for each in ("plain", "hardened")
    )
    assert "leak: vsftpd: mapping" in plain.stdout, plain.stdout + plain.stderr
    assert protected.returncode == 0, protected.stdout + protected.stderr


@needs_souffle
@pytest.mark.parametrize("name", ENDS)
def test_the_engines_agree_on_it(name, tmp_path):
    out = hardened(name)
    rules = Target(read_recipe(name), out, None).request(Request()).rules
    assert_engines_agree(out, tmp_path, rules)
