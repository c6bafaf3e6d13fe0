"""`keymoat diff`."""

import json
import random
import shutil

import pytest

from support.tools import KEYMOAT, refusal, run

PROGRAM = """\
#include <string.h>
#include <unistd.h>
static void stir(char *state) {
  for (int i = 1; i < 16; i++)
    state[i] += state[i - 1];
}
int main(int argc, char **argv) {
  char key[16], copy[16], other[16];
#pragma tainter cryptotag(key)
#pragma tainter cryptotag(other, spare)
  memcpy(copy, key, sizeof key);
  stir(copy);
  if (copy[argc])
    return 1;
  getpid();
  return 0;
}
"""


def analyzed(folder, text, name="main.c"):
    folder.mkdir()
    (folder / name).write_text(text)
    run(KEYMOAT, "analyze", folder / name, "-o", folder / "out")
    return folder / "out"


@pytest.fixture(scope="module")
def old(tmp_path_factory):
    return analyzed(tmp_path_factory.mktemp("diff") / "old", PROGRAM)


@pytest.mark.parametrize("seed", range(3))
def test_shifted_lines_and_moved_files_are_no_change(old, seed, tmp_path):
    chance = random.Random(seed)
    text = "".join(
        line + "\n// a remark\n" * chance.randrange(4) for line in PROGRAM.splitlines(True)
    )
    done = run(KEYMOAT, "diff", old, analyzed(tmp_path / "new", text, "moved.c"))
    assert done.stdout == "passed: nothing more is declassified or exposed\n"


@pytest.mark.parametrize(
    ("before", "after", "status", "said"),
    [
        ("  getpid();", "write(1, key, 4);", 3, "main: 'write()' is declassified as emitted, at "),
        ("  getpid();", "if (key[1]) sync();", 3, "is declassified as verdict (1 -> 2)"),
        ("  memcpy", "#pragma tainter publictag(copy)\nmemcpy", 3, "'copy' is declassified as"),
        ("state[i - 1]", "state[i - 1] * state[0]", 3, "stir: more operations can run with a key"),
        ("  getpid();", "other[1] = 0;", 3, "main: its gates now open 'spare'"),
        ("+= state[i - 1]", "= 1", 0, "note: stir: fewer operations can run with a key open"),
        ("stir(", "shake(", 0, "note: shake: it seems to be 'stir', renamed"),
        ("#pragma tainter cryptotag(other, spare)", "", 3, "'other' is no longer a secret buffer"),
        ("copy", "twin", 0, "note: main: the secret buffer 'copy' is gone"),
    ],
)
def test_a_change(old, before, after, status, said, tmp_path):
    new = analyzed(tmp_path / "new", PROGRAM.replace(before, after))
    done = run(KEYMOAT, "diff", old, new, check=False)
    assert (done.returncode, said in done.stdout) == (status, True), done.stdout
    changes = json.loads(run(KEYMOAT, "diff", "--json", old, new, check=False).stdout)["changes"]
    assert any(change["is_worse"] for change in changes) == bool(status)


def test_a_baseline_needs_only_the_summary_and_the_relations(old, tmp_path):
    shutil.copy(old / "summary.json", tmp_path)
    for path in shutil.copytree(old / "relations", tmp_path / "relations").iterdir():
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\r\n", b"\n"))
    assert run(KEYMOAT, "diff", tmp_path, old).stdout.startswith("passed")

    path = tmp_path / "relations/declassified.csv"
    path.write_text(path.read_text().replace(",", ";"))
    assert "declassified.csv:1: error: its header has no" in refusal(KEYMOAT, "diff", tmp_path, old)
    (tmp_path / "summary.json").write_text('{"format": 2}')
    assert "are in format 2" in refusal(KEYMOAT, "diff", tmp_path, old)
