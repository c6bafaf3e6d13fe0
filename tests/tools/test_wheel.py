"""keymoat, installed by pip and used far from the checkout, on a machine with no Rust."""

import json
import os
import re
import shutil
import sys
from importlib.metadata import PathDistribution
from pathlib import Path

import pytest

from keymoat import __version__
from keymoat.support import layout
from support.tools import PLAIN_CC, ROOT, TESTS, refusal, run

pytestmark = pytest.mark.xdist_group("wheel")


class Installation:
    def __init__(self, folder, source, **settings):
        self.folder = folder
        run(sys.executable, "-m", "venv", folder / "my venv")
        pip = [folder / "my venv/bin/python", "-m", "pip", "install", source]
        run(*pip, env=os.environ | settings, timeout=3 * 3600)
        (folder / "tools").mkdir()
        for tool in Path("/usr/bin").iterdir():
            if not tool.name.startswith(("cargo", "rust")):
                (folder / "tools" / tool.name).symlink_to(tool)
        self.settings = {"PATH": f"{folder / 'tools'}:/usr/sbin", "XDG_CACHE_HOME": str(folder)}

    def __call__(self, name, *arguments, runner=run, **options):
        command = self.folder / "my venv/bin" / name
        return runner(command, *arguments, env=os.environ | self.settings, **options)


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", folder, ROOT)
    return Installation(folder, folder / f"keymoat-{__version__}-py3-none-linux_x86_64.whl")


def assert_hardens_ccrypt(installed, folder):
    done = installed("keymoat", "harden", "ccrypt", cwd=folder)
    assert "the plain build leaks, and the hardened one does not" in done.stderr
    assert (folder / "out/ccrypt/hardened/bin/ccrypt").is_file()


def test_it_hardens_ccrypt_and_reports_on_it(installed, tmp_path):
    assert_hardens_ccrypt(installed, tmp_path)
    installed("keymoat", "report", "out/ccrypt", cwd=tmp_path)
    assert "xrijndaelKeySched" in (tmp_path / "out/ccrypt/report.html").read_text()


def test_it_has_all_its_parts(installed, tmp_path):
    answer = json.loads(installed("keymoat", "doctor", "--json").stdout)
    status = {each["subject"]: each["status"] for each in answer["findings"]}
    assert (status["embedded engine"], status["a trial"], status["Rust"]) == ("ok", "ok", "note")
    assert Path(answer["manual"]).is_relative_to(installed.folder)
    assert (Path(answer["manual"]) / "first-program.md").is_file()
    library = Path(answer["pkg_config_path"]).parent
    flags = [f"-I{library}/include", f"-L{library}", "-lkeymoat", f"-Wl,-rpath,{library}"]
    source = TESTS / "runtime/domains/memory.c"
    run(PLAIN_CC, "-D_GNU_SOURCE", f"-I{TESTS}/support", source, *flags, cwd=tmp_path)
    run(tmp_path / "a.out")


def test_its_metadata_names_the_licence_of_each_part(installed):
    [record] = installed.folder.glob("my venv/lib/*/site-packages/keymoat-*.dist-info")
    expression = PathDistribution(record).metadata["License-Expression"]
    notice = (record / "licenses/NOTICE").read_text()
    groups = re.findall(r"^  (\S+) +(.*(?:\n {20}.*)*)", notice, re.MULTILINE)
    assert {licence for licence, _ in groups} == set(expression.split(" AND "))
    tree = ["cargo", "tree", "--locked", "--all-features", "--edges=normal,no-proc-macro"]
    lines = run(*tree, "--prefix=none", "--format={p} {l}", cwd=layout.ENGINE_CRATE).stdout
    crates = [line.split() for line in lines.splitlines()[1:]]
    assert len(crates) > 20
    for name, _, *offered in crates:
        taken = [each for each, parts in groups if name in parts.replace(",", " ").split()]
        assert taken[:1] and taken[0] in offered, name
    texts = record.parent / "keymoat/parts/licenses"
    assert "Redistribution" in (texts / "jemalloc/COPYING").read_text()
    assert list(texts.glob("foldhash-*/LICENSE"))


def test_only_datalog_of_the_users_needs_rust(installed, tmp_path):
    folder = shutil.copytree(ROOT / "examples/new-cipher", tmp_path / "example")
    link = "keymoat-cc", "main.c", "wisp.S"
    installed(*link, "--keymoat-rules=wisp.dl", cwd=folder)
    said = installed(*link, "--keymoat-rules=wisp-by-rule.dl", runner=refusal, cwd=folder)
    assert "no 'cargo' on PATH" in said


@pytest.mark.slow
def test_it_installs_from_a_git_url(tmp_path):
    """This builds the last commit, but not its engines again."""
    installed = Installation(tmp_path, f"git+{ROOT.as_uri()}", KEYMOAT_CACHE=str(layout.BUILD))
    assert_hardens_ccrypt(installed, tmp_path)
