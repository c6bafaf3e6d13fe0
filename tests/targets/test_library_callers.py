"""Tagged programs on the hardened shared libraries of the recipes, with no rule written."""

import pytest

from keymoat.analysis.engine import ANALYSES
from support import leaks
from support.expectations import check_expectations
from support.tools import KEYMOAT_CC, PLAIN_CC, TESTS, hardened

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("openssl")]

CALLERS = {
    "libsodium": ("sodium_contexts.c", "-lsodium"),
    "wolfssl": ("wolfcrypt_contexts.c", "-lwolfssl"),
}


@pytest.mark.parametrize("analysis", ANALYSES)
@pytest.mark.parametrize("name", CALLERS)
def test_no_byte_of_a_context_is_readable(name, analysis, machine, probe, tmp_path):
    out, (file, library) = hardened(name), CALLERS[name]

    def on(prefix):
        return [
            "-O2",
            f"-I{prefix}/include",
            f"-L{prefix}/lib",
            library,
            f"-Wl,-rpath,{prefix}/lib",
        ]

    source, choice = TESTS / "targets/callers" / file, f"--keymoat-analysis={analysis}"
    builds = [(PLAIN_CC, on(out / "plain")), (KEYMOAT_CC, [choice, *on(out / "hardened")])]
    leaks.compare(source, builds, machine, probe, tmp_path)
    check_expectations(source, tmp_path / "b.keymoat")
