"""Builds the native parts and the engines for a wheel, and puts them where layout.py looks."""

import json
import os
import subprocess
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from hatchling.metadata.plugin.interface import MetadataHookInterface

_PARTS = [
    "CHANGELOG.md",
    "LICENSE",
    "NOTICE",
    "README.md",
    "build/lib/keymoat",
    "datalog",
    "docs",
    "examples",
    "facts-schema",
    "pipelines/recipes",
    "rules",
    "runtime/include",
    "tools/fetch-debian",
    "tools/install-packages",
    "tools/llvm-version",
]


def _licences(root: Path) -> dict[str, str]:
    """The texts for NOTICE's parts, each with its place in the wheel."""
    command = ["cargo", "metadata", "--locked", "--all-features", "--format-version=1"]
    command.append("--filter-platform=x86_64-unknown-linux-gnu")
    crates = json.loads(subprocess.check_output(command, cwd=root / "datalog/engine"))["packages"]
    bundled = (root / "NOTICE").read_text(encoding="utf-8").replace(",", " ").split()
    texts = {"build/jemalloc/COPYING": "licenses/jemalloc/COPYING"}
    for crate in (each for each in crates if each["name"] in bundled):
        folder = Path(crate["manifest_path"]).parent
        for text in folder.rglob("[Ll][Ii][Cc][Ee][Nn][Ss][Ee]*"):
            texts[str(text)] = f"licenses/{folder.name}/{text.relative_to(folder)}"
    return texts


class Dependencies(MetadataHookInterface):
    def update(self, metadata: dict[str, Any]) -> None:
        requirements = Path(self.root, "requirements.txt")
        metadata["dependencies"] = requirements.read_text(encoding="utf-8").split()


class Parts(BuildHookInterface[Any]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable":
            raise RuntimeError("to work on keymoat, run `make build` and use build/bin/")
        # These describe pip's own environment, not that of the Python which the build runs.
        variables = {
            name: text for name, text in os.environ.items() if not name.startswith("PYTHON")
        }
        subprocess.run(["make", "parts"], cwd=self.root, env=variables, check=True)

        places = {part: part for part in _PARTS} | _licences(Path(self.root))
        engines = Path(self.root, "build/engines.list").read_text(encoding="utf-8").splitlines()
        places |= {engine: f"build/engines/{Path(engine).name}" for engine in engines}
        build_data["force_include"] = {old: f"keymoat/parts/{new}" for old, new in places.items()}
        build_data |= {"pure_python": False, "tag": "py3-none-linux_x86_64"}
