"""The manual says what the product does."""

import re
import shutil
import sys

import pytest

from support.tools import ROOT, on_path, run

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, kind):
    return re.findall(rf"```{kind}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


@pytest.mark.parametrize(
    ("page", "example", "start"),
    [("first-program.md", "seal", "make"), ("tutorial.md", "new-cipher", ".")],
)
def test_a_walk_through_runs_as_shown(page, example, start, tmp_path):
    """`...` stands for any text."""
    folder = shutil.copytree(ROOT / "examples" / example, tmp_path / "example") / start
    steps = re.findall(r"^\$ (.*)\n((?:(?!\$).*\n)*)", "".join(blocks(page, "console")), re.M)
    assert len(steps) > 5
    for command, shown in steps:
        settings = on_path(KEYMOAT_BACKEND="mprotect")
        done = run("sh", "-c", command, cwd=folder, env=settings, check=False)
        assert bool(done.returncode) == bool(re.search("error:|FAILED", shown)), done.stderr
        pattern = ".*".join(map(re.escape, shown.split("...")))
        said = done.stderr if "error:" in shown else done.stdout
        assert re.fullmatch(pattern, said, re.DOTALL), done


def test_the_pages_show_the_examples_files():
    rules = [ROOT / "examples/new-cipher" / name for name in ("wisp.dl", "wisp-by-rule.dl")]
    assert blocks("tutorial.md", "prolog") == [path.read_text() for path in rules]
    assert blocks("first-program.md", "toml") == [(ROOT / "examples/seal/tags.toml").read_text()]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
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
