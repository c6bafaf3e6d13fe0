"""The manual says what the product does."""

import os
import re
import shutil
import sys

from support.tools import KEYMOAT, ROOT, run

TUTORIAL = (ROOT / "docs" / "tutorial.md").read_text()
EXAMPLE = ROOT / "examples" / "new-cipher"


def blocks(kind):
    return re.findall(rf"```{kind}\n(.*?)```", TUTORIAL, re.DOTALL)


def test_the_tutorial_runs_as_shown(tmp_path):
    folder = shutil.copytree(EXAMPLE, tmp_path / "example")
    settings = {"PATH": f"{KEYMOAT.parent}:{os.environ['PATH']}", "KEYMOAT_BACKEND": "mprotect"}
    steps = re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", "".join(blocks("console")), re.MULTILINE)
    assert len(steps) > 5
    for command, shown in steps:
        done = run("sh", "-c", command, cwd=folder, env=os.environ | settings, check=False)
        assert (done.returncode != 0) == ("error:" in shown), done.stderr
        assert done.stderr.startswith(shown) if done.returncode else done.stdout == shown


def test_the_tutorial_shows_the_examples_rules():
    assert blocks("prolog") == [(EXAMPLE / n).read_text() for n in ("wisp.dl", "wisp-by-rule.dl")]


def test_the_reference_of_relations_is_current(tmp_path):
    run(sys.executable, ROOT / "tools" / "generate_schema.py", "page", tmp_path / "page")
    assert (tmp_path / "page").read_text() == (ROOT / "docs" / "relations.md").read_text()
