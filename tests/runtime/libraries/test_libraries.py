"""Hardened shared libraries under programs that were not analysed with them."""

import pytest

from support import leaks
from support.expectations import check_expectations
from support.tools import KEYMOAT_CC, PLAIN_CC, SUPPORT, TESTS, run

pytestmark = pytest.mark.xdist_group("libraries")

LIBRARY = TESTS / "runtime/libraries"
HARDENED_CALLER = """
#include <string.h>
#include "vault.h"
int main(void) {
  uint8_t secret[4];
#pragma tainter cryptotag(secret)
  memset(secret, 'x', sizeof secret);
  return vault_print(secret, sizeof secret);
}
"""
SCRATCH = """
#include <stdlib.h>
#include <string.h>
int check(const char *key, void **room) {
#pragma tainter cryptotag(key)
  char *copy = malloc(32);
  *room = copy;
  memcpy(copy, key, 32);
  const int verdict = memcmp(copy, copy + 16, 16);
  free(copy);
  return verdict;
}
"""


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    plain, hardened = map(tmp_path_factory.mktemp, ["plain", "hardened"])
    flags = ["-O2", "-shared", "-fPIC", f"-I{SUPPORT}", LIBRARY / "vault.c", "-o", "libvault.so"]
    flags += ["-Wl,-soname,libvault.so", f"-Wl,--version-script={LIBRARY / 'vault.map'}"]
    run(PLAIN_CC, *flags, cwd=plain)
    run(KEYMOAT_CC, *flags, f"--keymoat-rules={LIBRARY / 'vault.dl'}", cwd=hardened)
    return plain, hardened


def linked_to(folder):
    return [f"-I{LIBRARY}", f"-L{folder}", "-lvault", f"-Wl,-rpath,{folder}"]


def test_a_plain_program_finds_no_secret_of_the_librarys(folders, machine, probe, tmp_path):
    builds = [(PLAIN_CC, linked_to(folder)) for folder in folders]
    leaks.compare(LIBRARY / "caller.c", builds, machine, probe, tmp_path)
    check_expectations(LIBRARY / "vault.c", folders[1] / "libvault.so.keymoat")


def test_the_symbols_and_their_versions_stay(folders):
    plain, hardened = (
        run("nm", "-D", "--defined-only", "-j", folder / "libvault.so").stdout.split()
        for folder in folders
    )
    assert "vault_new@@VAULT_1" in plain
    assert hardened == [name for name in plain if name.startswith("vault_")]


def test_no_stub_stands_between_a_library_and_the_runtime(folders):
    relocations = run("readelf", "-rW", folders[1] / "libvault.so").stdout.splitlines()
    kinds = {line.split()[2] for line in relocations if " __keymoat_" in line}
    assert "R_X86_64_GLOB_DAT" in kinds
    assert "R_X86_64_JUMP_SLOT" not in kinds


@pytest.mark.parametrize("more", [[], [SUPPORT / "second_domain.c"]], ids=["alone", "labelled"])
def test_any_function_takes_a_protected_pointer(folders, machine, more, tmp_path):
    (tmp_path / "print.dl").write_text('emits("vault_print", $Arg(0)).')
    flags = [*more, "-xc", "-", "--keymoat-rules=print.dl", *linked_to(folders[1])]
    run(KEYMOAT_CC, *flags, input=HARDENED_CALLER, cwd=tmp_path)
    done = machine.run([tmp_path / "a.out"], tmp_path)
    assert (done.returncode, done.stdout, done.stderr) == (0, "xxxx", "")


@pytest.mark.parametrize("analysis", ["whole", "modular"])
@pytest.mark.parametrize("rules", ['allocates_scratch("check").', ""])
def test_only_scratch_is_protected_behind_a_callers_pointer(analysis, rules, tmp_path):
    (tmp_path / "r.dl").write_text(rules)
    flags = ["-shared", "-fPIC", f"--keymoat-analysis={analysis}", "--keymoat-rules=r.dl"]
    done = run(KEYMOAT_CC, *flags, "-xc", "-", input=SCRATCH, cwd=tmp_path)
    is_scratch = bool(rules)
    assert ("a secret stays readable" not in done.stderr) == is_scratch
    assert ("__keymoat_malloc" in run("nm", "-D", tmp_path / "a.out").stdout) == is_scratch
