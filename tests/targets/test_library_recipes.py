"""The recipes of libsodium and libhydrogen. Each runs its library's own tests, hardened."""

import functools
import json

import pytest

from keymoat.targets.recipe import read_recipe
from support import leaks
from support.engines import assert_engines_agree, needs_souffle
from support.tools import KEYMOAT, KEYMOAT_CC, PLAIN_CC, TESTS, run

HYDROGEN = [pytest.mark.xdist_group("hydrogen")]
SODIUM = [pytest.mark.slow, pytest.mark.xdist_group("sodium")]
TARGETS = [pytest.param("hydrogen", marks=HYDROGEN), pytest.param("sodium", marks=SODIUM)]
CALLERS = {"hydrogen": "hydrogen.c", "sodium": "secretbox.c"}


@pytest.fixture(scope="module")
def hardened(tmp_path_factory):
    @functools.cache
    def harden(name):
        out = tmp_path_factory.mktemp(name)
        run(KEYMOAT, "harden", f"lib{name}", "--out", out)
        return out / f"lib{name}"

    return harden


def shared(prefix, name):
    return [
        "-O2",
        f"-I{prefix}/include",
        f"-L{prefix}/lib",
        f"-l{name}",
        f"-Wl,-rpath,{prefix}/lib",
    ]


@pytest.mark.parametrize("name", TARGETS)
def test_a_plain_caller_finds_nothing_left(hardened, name, machine, probe, tmp_path):
    builds = [(PLAIN_CC, shared(hardened(name) / each, name)) for each in ("plain", "hardened")]
    leaks.compare(TESTS / "targets/callers" / CALLERS[name], builds, machine, probe, tmp_path)


@pytest.mark.parametrize("name", TARGETS)
def test_the_soname_and_symbols_are_the_plain_ones(hardened, name):
    def interface(flavour):
        library = hardened(name) / flavour / "lib" / f"lib{name}.so"
        soname = [
            line for line in run("objdump", "-p", library).stdout.split("\n") if "SONAME" in line
        ]
        return soname + run("nm", "-D", "--defined-only", "-j", library).stdout.split()

    assert len(interface("plain")) > 40
    assert interface("hardened") == interface("plain")


@needs_souffle
@pytest.mark.parametrize("name", TARGETS)
def test_the_engines_agree_on_it(hardened, name, tmp_path):
    assert_engines_agree(hardened(name), tmp_path, read_recipe(f"lib{name}").rules)


@pytest.mark.slow
@pytest.mark.xdist_group("sodium")
@pytest.mark.parametrize(("flags", "most"), [([], 500), (["-DONLY_SECRETSTREAM"], 120)])
def test_libsodiums_archive_links_into_a_whole_program(
    hardened, flags, most, machine, probe, tmp_path
):
    prefix = hardened("sodium") / "hardened"
    whole = ["-O2", *flags, f"-I{prefix}/include", prefix / "lib" / "libsodium.a"]
    whole.append("--keymoat-library=libsodium")
    builds = [(PLAIN_CC, shared(hardened("sodium") / "plain", "sodium")), (KEYMOAT_CC, whole)]
    leaks.compare(TESTS / "targets/callers" / "secretstream.c", builds, machine, probe, tmp_path)
    assert (
        json.loads((tmp_path / "b.keymoat/summary.json").read_text())["crypto_operations"] <= most
    )
