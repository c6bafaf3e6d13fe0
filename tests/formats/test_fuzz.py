"""The readers that we wrote, on damaged copies of good files. Each reads its file or names it.

KEYMOAT_TEST_MUTANTS=N tries more of them.
"""

import os
import random
import re
import shutil
from contextlib import contextmanager

import pytest

from keymoat.checks.allow_list import read_allow_list
from keymoat.checks.secrets import read_secrets
from keymoat.formats.results import complete_results
from keymoat.formats.tags import read_tags
from keymoat.review.diff import compare
from keymoat.review.explain import explain
from keymoat.review.report import write_report
from keymoat.review.spread import rank
from keymoat.review.trails import Trails
from keymoat.support import layout
from keymoat.support.errors import KeymoatError, run_tool
from keymoat.support.files import scratch
from keymoat.targets.recipe import read_recipe
from support.tools import KEYMOAT, KEYMOAT_CC, ROOT, TESTS, run

MUTANTS = int(os.environ.get("KEYMOAT_TEST_MUTANTS", "300"))
SEAL = ROOT / "examples/seal"
PIECES = [
    *(bytes([each]) for each in b"\0\t\n\r \"'#$()*,-./:;=[\\]_{}\xff"),
    *(text.encode() for text in ["é", "“", "\ufeff", "\u00a0", "\\u0000", "[]", "{}", "nil", "/*"]),
    *(b"9" * 30, b"-1", b"true", b"1.5", b"1979-05-27", b"(" * 200),
]
ALLOWED = b'[[allow]]\nregion = "heap"\nname = "a*"\nbytes = 4\nreason = "length"\n'


def mutant(content, chance):
    for _ in range(chance.randint(1, 3)):
        words = [found.span() for found in re.finditer(rb'"[^"]*"|\w+|.', content, re.DOTALL)]
        (start, end), (other, other_end) = (chance.choice(words or [(0, 0)]) for _ in range(2))
        piece = chance.choice([b"", chance.choice(PIECES), content[other:other_end]])
        content = content[:start] + piece + content[chance.choice([start, end, end, end + 40]) :]
    return content


@contextmanager
def read_or_refused(path, content, *, named=True):
    path.write_bytes(content)
    try:
        yield
    except KeymoatError as error:
        assert "error: " in str(error), content
        assert not named or path.name in str(error), content


def translate(path):
    with scratch(path.parent) as folder:
        run_tool([layout.TRANSLATE, folder, *layout.SCHEMA.glob("*.dl"), "--", path])


@pytest.mark.parametrize(
    ("reader", "sample", "share"),
    [
        (read_tags, (TESTS / "leaks/side_file.toml").read_bytes(), 1),
        (lambda path: read_recipe(str(path)), (layout.RECIPES / "ccrypt.toml").read_bytes(), 1),
        (read_allow_list, ALLOWED, 1),
        (read_secrets, b"000102030405060708090a0b0c0d0e0f\n", 1),
        (translate, (ROOT / "examples/new-cipher/wisp-by-rule.dl").read_bytes(), 2),
    ],
    ids=["tags", "recipe", "allow-list", "secret", "rules"],
)
def test_a_file_that_a_user_writes(reader, sample, share, tmp_path):
    chance, path = random.Random(1), tmp_path / "mutant.toml"
    for _ in range(MUTANTS // share):
        with read_or_refused(path, mutant(sample, chance)):
            reader(path)


def test_results(tmp_path):
    sources = [*(SEAL / "src").glob("*.c"), f"--tags={SEAL}/tags.toml"]
    run(KEYMOAT, "analyze", *sources, "-o", tmp_path / "good")
    folder = shutil.copytree(tmp_path / "good", tmp_path / "damaged")
    names = ["summary.json", "relations/*", "derived/[!p]*", "facts/unit.*", "listings/*"]
    chance = random.Random(1)
    for _ in range(MUTANTS):
        path = chance.choice(sorted(folder.glob(chance.choice(names))))
        good = path.read_bytes()
        with (
            read_or_refused(path, mutant(good, chance), named=False),
            complete_results(folder) as results,
        ):
            write_report(results, None)
            rank(Trails(results.derived))
            compare(results, results)
            explain(results, "key")
        path.write_bytes(good)


def test_pragmas(tmp_path):
    chance = random.Random(1)
    lines = (mutant(b"cryptotag(pair.key[1], name)", chance) for _ in range(MUTANTS // 15))
    for line in lines:
        source = b"struct { char key[4]; } pair;\nvoid f(void) {\n#pragma tainter %s\n}" % line
        (tmp_path / "main.c").write_bytes(source)
        done = run(KEYMOAT_CC, "-c", "main.c", cwd=tmp_path, check=False)
        assert re.search(r"main.c:\d+:\d+: .*error", done.stderr) or not done.returncode, line
        assert "PLEASE submit" not in done.stderr, line
