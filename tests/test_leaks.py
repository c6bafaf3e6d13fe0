"""Each program in leaks/ leaks its key when built plain, and nothing when hardened."""

import functools

import pytest

from support import leaks
from support.expectations import check_expectations
from support.machines import Native
from support.tools import KEYMOAT_CC, PLAIN_CC, directives, programs


@pytest.fixture(scope="session")
def built(tmp_path_factory, probe):
    @functools.lru_cache(maxsize=2)
    def build(source, level):
        folder = tmp_path_factory.mktemp(source.stem)
        leaks.build(PLAIN_CC, source, [level], probe, folder / "plain")
        done = leaks.build(KEYMOAT_CC, source, [level], probe, folder / "hardened")
        assert ("warning" in done.stderr) == bool(directives(source, "warns")), done.stderr
        check_expectations(source, folder / "hardened.keymoat")
        return leaks.observe(
            Native(), folder / "plain", source, folder / "runs"
        ), folder / "hardened"

    return build


@pytest.mark.parametrize(
    ("source", "level"),
    [
        pytest.param(
            source,
            level,
            id=source.stem + level,
            marks=[pytest.mark.xdist_group(source.stem), *marks],
        )
        for source in programs("leaks")
        for level, marks in (("-O0", [pytest.mark.slow_in_qemu]), ("-O2", []))
    ],
    scope="module",
)
def test_nothing_readable_depends_on_the_key(built, machine, source, level, tmp_path):
    plain, program = built(source, level)
    leaks.assert_protected(plain, leaks.observe(machine, program, source, tmp_path / "runs"))
