"""A folder of the package imports only from those before it in this list."""

import ast

import pytest

from support.tools import ROOT

PACKAGE = ROOT / "pipelines" / "keymoat"
FOLDERS = "support formats review analysis tracing checks driver targets commands".split()  # noqa: SIM905


def imported_folders(folder):
    for path in (PACKAGE / folder).glob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and node.level == 2:
                names = [node.module] if node.module else [each.name for each in node.names]
                yield from (name.partition(".")[0] for name in names)
            elif isinstance(node, ast.Import | ast.ImportFrom):
                assert not ast.unparse(node).split()[1].startswith("keymoat"), path


def test_every_module_is_in_one_of_the_folders():
    modules = {path.relative_to(PACKAGE).parts[0] for path in PACKAGE.rglob("*.py")}
    assert modules == {*FOLDERS, "__init__.py"}
    assert "driver" in set(imported_folders("targets"))


@pytest.mark.parametrize("folder", FOLDERS)
def test_a_folder_imports_only_from_those_before_it(folder):
    assert set(imported_folders(folder)) <= {"__version__", *FOLDERS[: FOLDERS.index(folder)]}
