"""Follows a recipe: build once and record the links, analyse them as one set, and link again."""

import os
import shutil
from dataclasses import replace
from pathlib import Path

from . import analysis, layout, link, sources
from .cc import RECORD_VARIABLE
from .engine import stock_files
from .errors import fail, run_tool
from .files import digest, remove, scratch
from .recipe import Recipe
from .request import Request
from .steps import Steps

# The recipe's own build must not inherit the settings of the `make` that started keymoat.
_INHERITED = {"MAKEFLAGS", "MFLAGS", "MAKELEVEL", "MAKEOVERRIDES", "TARGET", "SOURCE", "ENGINE"}
_RUNTIME_SYMBOL = b"__keymoat_"


def _compiler_digest(*native: Path) -> str:
    drivers = ("cc.py", "jobs.py", "link.py")
    return digest(*(Path(__file__).with_name(name) for name in drivers), *native)


class Target:
    """One recipe's folder under out/. Hold its `work` folder's lock while using it."""

    def __init__(self, recipe: Recipe, directory: Path, local_source: Path | None) -> None:
        self.recipe = recipe
        self.directory = directory
        self.work = (self.directory / "work").absolute()
        self._tree = self.work / "source"
        self._records = self.work / "links"
        self._local_source = local_source
        self._steps = Steps(recipe.name, self.work)

    def _shell(self, commands: list[str], **variables: str) -> None:
        environment = {name: value for name, value in os.environ.items() if name not in _INHERITED}
        environment |= {
            "PATH": f"{layout.COMMANDS}{os.pathsep}{os.environ['PATH']}",
            "CC": "keymoat-cc",
            "JOBS": str(os.cpu_count() or 1),
            "RECIPE_DIR": str(self.recipe.path.parent.absolute()),
            RECORD_VARIABLE: str(self._records),
        }
        self._steps.shell(commands, self._tree, environment | variables)

    def _install(self, flavour: str) -> None:
        # Makefiles seldom quote DESTDIR, and the path of out/ may have spaces.
        with scratch() as stage, scratch(self.work) as draft:
            self._shell(self.recipe.install, DESTDIR=str(stage))
            installed = stage / self.recipe.prefix.lstrip("/")
            if not installed.is_dir():
                cause = f"the install commands put nothing in $DESTDIR{self.recipe.prefix}"
                raise fail(cause, self.recipe.path)
            shutil.copytree(installed, draft / flavour, symlinks=True)
            shutil.copymode(self.directory, draft / flavour)
            remove(self.directory / flavour)
            (draft / flavour).rename(self.directory / flavour)

    def _origin(self) -> Path:
        source, local = self.recipe.source, self._local_source
        if local is None:
            tarball = self.work / "source.tar"
            self._steps.run(
                "download", source.sha256, [tarball], lambda: sources.download(source, tarball)
            )
            return tarball
        if not local.is_dir():
            sources.verify(local, source, local)
        elif self.work.resolve().is_relative_to(local.resolve()):
            raise fail("the source tree holds the output folder; choose another with --out", local)
        elif local.resolve().is_relative_to(self.directory.resolve()):
            raise fail("a build would overwrite this tree; copy it elsewhere first", local)
        return local

    def _build(self) -> str:
        origin, recipe = self._origin(), self.recipe

        def build() -> None:
            stale = [self._tree, self._records, self.work / "log", self.directory / "hardened"]
            for path in stale:
                remove(path)
            self._records.mkdir()
            run_tool([layout.INSTALL_PACKAGES, "these", *recipe.packages])
            sources.unpack(origin, self._tree)
            self._shell(recipe.build)
            self._install("plain")

        tools = _compiler_digest(layout.PRAGMA_PLUGIN, layout.PREPARE, layout.SUBSTITUTE_PLUGIN)
        key = digest(origin, tools, str(self.work), recipe.prefix, *recipe.build, *recipe.install)
        self._steps.run("build", key, [self._tree, self.directory / "plain"], build)
        return key

    def _links(self) -> list[tuple[link.Link, Path]]:
        found = {
            name: link.recorded(self._records, self._tree / name) for name in self.recipe.links
        }
        for name, entry in found.items():
            if entry is None:
                raise fail(f"the build did not link '{name}' with $CC", self.recipe.path)
        return [entry for entry in found.values() if entry]

    def analyze(self, extra: Request) -> str:
        """Returns a key that changes whenever the results may."""
        tags, rules = self.recipe.tags + extra.tags, self.recipe.rules + extra.rules
        request = replace(extra, tags=tags, rules=rules)
        inputs = digest(*stock_files(), *rules, layout.EXTRACT, layout.INSTRUMENT)
        key = digest(self._build(), inputs, repr(request), *self.recipe.links)

        def analyze() -> None:
            remove(self.directory / "hardened")
            units = [each.unit(bitcode) for each, bitcode in self._links()]
            analysis.analyze(units, request, self.directory)

        outputs = ["summary.json", "facts", "relations", "bitcode"]
        self._steps.run("analyze", key, [self.directory / name for name in outputs], analyze)
        return key

    def _relink(self) -> None:
        links = [each for each, _ in self._links()]
        rewritten = analysis.Results(self.directory.absolute()).bitcode
        for each, bitcode in zip(links, rewritten, strict=True):
            each.finish(bitcode, hardened=True)
        self._install("hardened")
        prefix = self.directory / "hardened"
        if any(each.is_library for each in links):
            (prefix / "lib").mkdir(exist_ok=True)
            shutil.copy(layout.RUNTIME_LIBRARY, prefix / "lib")
        for each in links:
            for path in [each.output, *prefix.rglob(each.output.name)]:
                if path.is_file() and _RUNTIME_SYMBOL not in path.read_bytes():
                    remove(prefix)
                    cause = f"the install commands linked '{path.name}' again, without protection"
                    raise fail(cause, self.recipe.path)

    def harden(self, extra: Request) -> None:
        prefixes = {name: self.directory.absolute() / name for name in ("hardened", "plain")}
        key = digest(self.analyze(extra), layout.RUNTIME_OBJECT)
        self._steps.run("link", key, [prefixes["hardened"]], self._relink)
        variables = {name.upper(): str(path) for name, path in prefixes.items()}
        check = self.recipe.check
        self._steps.run("check", digest(key, *check), [], lambda: self._shell(check, **variables))
