"""Generated programs behave the same when hardened, and leak nothing.

KEYMOAT_TEST_SEEDS=FIRST:END runs another range of them.
"""

import os
import shutil

import pytest

from support import leaks
from support.generator import generate
from support.machines import Native, has_protection_keys
from support.tools import KEYMOAT_CC, PLAIN_CC

SEEDS = range(*map(int, os.environ.get("KEYMOAT_TEST_SEEDS", "0:24").split(":")))
# Emulation is too slow for so many.
FAST = Native(KEYMOAT_BACKEND="pkey" if has_protection_keys() else "mprotect")


@pytest.mark.parametrize("analysis", ["auto", "modular"])
@pytest.mark.parametrize("seed", SEEDS)
def test_a_generated_program(seed, analysis, probe, tmp_path):
    source = tmp_path / "program.c"
    source.write_text(generate(seed, two_domains=seed % 2 == 1))
    level = f"-O{seed % 3}"
    builds = [(PLAIN_CC, [level]), (KEYMOAT_CC, [level, f"--keymoat-analysis={analysis}"])]
    leaks.compare(source, builds, FAST, probe, tmp_path)
    shutil.rmtree(tmp_path)
