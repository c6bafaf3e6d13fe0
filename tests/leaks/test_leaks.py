"""Each program here leaks its key when built plain, and nothing when hardened."""

import functools
import re

import pytest

from support import leaks
from support.expectations import check_expectations
from support.machines import Native
from support.tools import KEYMOAT_CC, PLAIN_CC, SUPPORT, directives, flags_of, programs

VARIANTS = {
    "-O0": (["-O0"], [pytest.mark.slow_in_qemu]),
    "-O2": (["-O2"], []),
    # The analysis that the file does not ask for. It may be less precise, and leaks nothing either.
    "-other": (["-O2"], [pytest.mark.slow]),
    "-labelled": (["-O2", SUPPORT / "second_domain.c"], [pytest.mark.slow]),
}


@pytest.fixture(scope="session")
def built(tmp_path_factory, probe):
    @functools.lru_cache(maxsize=2)
    def build(source, variant):
        flags = VARIANTS[variant][0]
        folder = tmp_path_factory.mktemp(source.stem)
        leaks.build(PLAIN_CC, source, flags, probe, folder / "plain")
        if variant == "-other":
            other = "auto" if "--keymoat-analysis=modular" in flags_of(source) else "modular"
            choice = f"--keymoat-analysis={other}"
            leaks.build(KEYMOAT_CC, source, flags, probe, folder / "hardened", choice)
        else:
            done = leaks.build(KEYMOAT_CC, source, flags, probe, folder / "hardened")
            warnings = re.findall(r"warning: (?!\d+ functions? reads? outside)", done.stderr)
            assert bool(warnings) == bool(directives(source, "warns")), done.stderr
            check_expectations(source, folder / "hardened.keymoat")
        return leaks.observe(
            Native(), folder / "plain", source, folder / "runs"
        ), folder / "hardened"

    return build


@pytest.mark.parametrize(
    ("source", "variant"),
    [
        pytest.param(
            source,
            variant,
            id=source.stem + variant,
            marks=[pytest.mark.xdist_group(source.stem), *marks],
        )
        for source in programs("leaks")
        for variant, (_, marks) in VARIANTS.items()
    ],
    scope="module",
)
def test_nothing_readable_depends_on_the_key(built, machine, source, variant, tmp_path):
    plain, program = built(source, variant)
    hardened = leaks.observe(machine, program, source, tmp_path / "runs")
    is_coarse = variant == "-other" and bool(directives(source, "modular protects its output"))
    leaks.assert_protected(plain, hardened, keeps_messages=not is_coarse)
