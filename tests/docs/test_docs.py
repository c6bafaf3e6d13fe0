"""The manual says what the product does."""

import re
import shutil
import sys

import pytest

from keymoat.commands import cli
from support.manual import PAGES, WALKS, blocks
from support.tools import KEYMOAT, KEYMOAT_CC, ROOT, on_path, run

# The suite must not run itself again, and a benchmark need not be exact.
BRIEFLY = {"PYTEST_ADDOPTS": "--collect-only -q", "BENCH_SECONDS": "0.1", "BENCH_ROUNDS": "1"}
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def marks_of(walk):
    """The slow ones share out/ with OpenSSL's tests."""
    is_slow = walk.place.endswith(", slowly")
    return [pytest.mark.slow, pytest.mark.xdist_group("openssl")] if is_slow else []


def start_of(place, folder):
    if place.startswith("examples"):
        shutil.copytree(ROOT / "examples", folder / "examples")
        return folder / place
    if place == "a copy of the checkout":
        others = shutil.ignore_patterns("build", "out", "dist", ".git")
        copy = shutil.copytree(ROOT, folder / "copy", ignore=others)
        (copy / "build").mkdir()
        (copy / "build/venv").symlink_to(ROOT / "build/venv")
        return copy
    assert place.removesuffix(", slowly") == "the checkout"
    return ROOT


@pytest.mark.parametrize(
    "walk",
    [
        pytest.param(each, id=each.name, marks=marks_of(each))
        for each in WALKS
        if each.place != "a new Debian 13"  # tools/test_debian.py runs those.
    ],
)
def test_the_commands_run_as_shown(walk, tmp_path):
    settings = on_path(KEYMOAT_BACKEND="mprotect", **BRIEFLY)
    walk.check(tmp_path, cwd=start_of(walk.place, tmp_path), env=settings)


@each_page
def test_no_command_stands_where_no_test_runs_it(page):
    text = page.read_text()
    kinds = re.findall(r"^```(\w*)\n.*?^```", text, re.DOTALL | re.MULTILINE)
    assert set(kinds) <= {"c", "console", "mermaid", "prolog", "text", "toml"}
    assert text.count("\n$ ") == sum(f"\n{each}".count("\n$ ") for each in blocks(text, "console"))
    assert re.findall(r"`(?:keymoat|keymoat-cc|make|pip|sudo) [^`]*`", text) == []


def test_every_command_and_flag_is_shown_and_exists():
    shown = "\n".join(command for each in WALKS for command, _ in each.steps)
    assert set(re.findall(r"(?<![\w.])keymoat ([a-z]+)", shown)) == set(cli.main.commands)
    helps = [run(KEYMOAT, name, "--help").stdout for name in cli.main.commands]
    known = re.findall(r"--[\w-]+", "".join(helps) + run(KEYMOAT_CC, "--help").stdout)
    named = re.findall(r"`(--[a-z-]+)[ =`]", "".join(page.read_text() for page in PAGES))
    assert set(named) - set(known) == {"--wrap", "--defsym"}  # Those are the linker's.


@pytest.mark.parametrize(
    ("page", "kind", "file"),
    [
        ("concepts.md", "c", "concepts/main.c"),
        ("domains.md", "c", "domains/connection.c"),
        ("exposure.md", "toml", "agent/limits.toml"),
        ("first-program.md", "toml", "seal/tags.toml"),
        ("tutorial.md", "prolog", "new-cipher/wisp.dl"),
        ("tutorial.md", "prolog", "new-cipher/wisp-by-rule.dl"),
    ],
)
def test_a_page_shows_an_examples_file_as_it_is(page, kind, file):
    shown = blocks((ROOT / "docs" / page).read_text(), kind)
    assert (ROOT / "examples" / file).read_text() in shown


@each_page
def test_every_link_leads_somewhere(page):
    for file, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in titles]


def test_the_reference_of_relations_is_current(tmp_path):
    run(sys.executable, ROOT / "tools" / "generate_schema.py", "page", tmp_path / "page")
    assert (tmp_path / "page").read_text() == (ROOT / "docs" / "relations.md").read_text()
