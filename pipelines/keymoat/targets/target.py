"""Follows a recipe: build once and record the links, analyse them as one set, and link again."""

import os
import re
import shutil
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from ..analysis import stages
from ..analysis.engine import stock_files
from ..analysis.request import DEFAULT_MODE, MODES, Request
from ..driver import link
from ..driver.cc import RECORD_VARIABLE
from ..formats.results import SUMMARY, Results
from ..support import layout
from ..support.errors import FOUND, fail, run_tool
from ..support.files import digest, locked, remove, scratch
from ..support.terminal import say
from . import sources
from .recipe import Recipe, is_path, read_recipe
from .steps import Steps

# The recipe's own build must not inherit the settings of the `make` that started keymoat.
_INHERITED = {
    "MAKEFLAGS",
    "MFLAGS",
    "MAKELEVEL",
    "MAKEOVERRIDES",
    "TARGET",
    "SOURCE",
    "ENGINE",
    "AUDIT",
    "PROTECT",
    "LLVM",
}
_RUNTIME_SYMBOL = b"__keymoat_"


def _compiler_digest(*native: Path) -> str:
    return digest(*sorted(Path(link.__file__).parent.glob("*.py")), *native)


def _used_recipes(recipe: Recipe) -> list[Recipe]:
    paths = (str(recipe.path.parent / name) if is_path(name) else name for name in recipe.uses)
    used = [read_recipe(path, recipe.protect) for path in paths]
    if nested := next((each for each in used if each.uses), None):
        raise fail(f"'{nested.name}' uses a recipe itself, so it cannot be used", recipe.path)
    return used


class Target:
    """One recipe's folder under out/. Hold its `work` folder's lock while using it.

    A mode other than the default may build differently, so all but its product goes in a subfolder.
    """

    def __init__(self, recipe: Recipe, directory: Path, local_source: Path | None) -> None:
        self.recipe = recipe
        self._product = directory / MODES[recipe.protect]
        self.directory = directory if recipe.protect == DEFAULT_MODE else directory / recipe.protect
        self.work = (self.directory / "work").resolve()
        self._tree = self.work / "source"
        self._records = self.work / "links"
        self._local_source = local_source
        self._steps = Steps(recipe.name, self.work)
        self._used = [
            Target(used, directory.parent / used.name, None) for used in _used_recipes(recipe)
        ]

    def prefix_of(self, flavour: str) -> Path:
        """The mode's own product counts as "hardened"."""
        is_product = flavour in ("hardened", self._product.name)
        return (self._product if is_product else self.directory / flavour).absolute()

    def _environment(self, **variables: str) -> dict[str, str]:
        environment = {name: value for name, value in os.environ.items() if name not in _INHERITED}
        environment |= {
            "PATH": f"{layout.commands()}{os.pathsep}{os.environ['PATH']}",
            "CC": "keymoat-cc",
            "CLANG": layout.CLANG,
            "JOBS": str(os.cpu_count() or 1),
            "RECIPE_DIR": str(self.recipe.path.parent.absolute()),
            RECORD_VARIABLE: str(self._records),
        }
        for used in self._used:
            name = re.sub(r"\W", "_", used.recipe.name.upper(), flags=re.ASCII)
            environment[f"{name}_PREFIX"] = str(used.prefix_of("plain"))
        return environment | variables

    def _shell(self, commands: list[str], **variables: str) -> None:
        for command in commands:
            self._steps.status(command, self._tree, self._environment(**variables), {0})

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
            remove(self.prefix_of(flavour))
            (draft / flavour).rename(self.prefix_of(flavour))

    def _remove_links(self) -> None:
        for flavour in "hardened", "audit":
            remove(self.prefix_of(flavour))

    def _origin(self) -> Path:
        source, local = self.recipe.source, self._local_source
        if local is None:
            tarball = self.work / "source.tar"
            key = " ".join(source.checksums)
            self._steps.run("download", key, [tarball], lambda: sources.download(source, tarball))
            return tarball
        if not local.is_dir():
            sources.verify(local, source, local)
        elif self.work.resolve().is_relative_to(local.resolve()):
            raise fail("the source tree holds the output folder; choose another with --out", local)
        elif local.resolve().is_relative_to(self.directory.resolve()):
            raise fail("a build would overwrite this tree; copy it elsewhere first", local)
        return local

    def _build(self) -> str:
        origin, recipe, used_keys = self._origin(), self.recipe, []
        for used in self._used:
            with locked(used.work):
                used_keys.append(used._build())

        def build() -> None:
            self._remove_links()
            for path in self._tree, self._records, self.work / "log":
                remove(path)
            self._records.mkdir()
            run_tool([layout.INSTALL_PACKAGES, "these", *recipe.packages])
            sources.unpack(origin, self._tree)
            self._shell(recipe.build)
            self._install("plain")

        tools = _compiler_digest(
            layout.PRAGMA_PLUGIN, layout.COMPILE, layout.BIND, layout.SUBSTITUTE_PLUGIN
        )
        key = digest(
            origin, tools, str(self.work), recipe.prefix, *recipe.build, *recipe.install, *used_keys
        )
        self._steps.run("build", key, [self._tree, self.directory / "plain"], build)
        return key

    def _recorded_links(self) -> list[tuple[link.Link, Path]]:
        """The recipe's links, as its build made them, each with its bitcode."""
        found = {
            name: link.recorded(self._records, self._tree / name) for name in self.recipe.links
        }
        for name, entry in found.items():
            if entry is None:
                raise fail(f"the build did not link '{name}' with $CC", self.recipe.path)
        return [entry for entry in found.values() if entry]

    @cached_property
    def shared_uses(self) -> list["Target"]:
        """The used recipes whose shared libraries the links take. It needs the build."""
        if not self._used:
            return []
        units = (each.unit(bitcode) for each, bitcode in self._recorded_links())
        taken = [path for unit in units for path in unit.shared_libraries]
        return [
            used
            for used in self._used
            if any(path.is_relative_to(used.prefix_of("plain").resolve()) for path in taken)
        ]

    def _on(self, flavour: str, text: str) -> str:
        for used in self.shared_uses:
            plain, other = used.prefix_of("plain"), used.prefix_of(flavour)
            text = text.replace(str(plain), str(other))
            text = text.replace(str(plain.resolve()), str(other.resolve()))
        return text

    def links(self, flavour: str = "hardened") -> list[tuple[link.Link, Path]]:
        """The same, but with that build of each used shared library."""
        return [
            (replace(each, command=[self._on(flavour, word) for word in each.command]), at)
            for each, at in self._recorded_links()
        ]

    def units(self) -> list[stages.Unit]:
        """A library that is one of them is analysed, and needs no summary."""
        links = self.links()
        own = {each.output.resolve() for each, _ in links}
        units = []
        for each, bitcode in links:
            unit = each.unit(bitcode)
            others = (str(path) for path in unit.shared_libraries if path not in own)
            libraries = [Path(self._on("hardened", path)) for path in others]
            units.append(replace(unit, shared_libraries=libraries))
        return units

    def request(self, extra: Request) -> Request:
        """What the recipe asks of the analysis, and `extra` too."""
        shared = {used.recipe.name for used in self.shared_uses}
        implied = self.recipe.implied_rules
        rules = [path for name in implied if name not in shared for path in implied[name]]
        tags, rules = self.recipe.tags + extra.tags, rules + self.recipe.rules + extra.rules
        limits = self.recipe.limits + extra.limits
        extra = replace(extra, protect=self.recipe.protect)
        return replace(extra, tags=tags, limits=limits, rules=rules, analysis=self.recipe.analysis)

    def analyze(self, extra: Request) -> str:
        """Returns a key that changes whenever the results may."""
        keys = [self._build()]
        for used in self.shared_uses:
            with locked(used.work):
                keys.append(used._link(Request(engine=extra.engine, budget=extra.budget)))
        request = self.request(extra)
        rules = [*stock_files(request.analysis), *request.rules]
        inputs = digest(*rules, layout.EXTRACT, layout.INSTRUMENT, *layout.CODECS)
        key = digest(*keys, inputs, repr(request), *self.recipe.links)

        def analyze() -> None:
            self._remove_links()
            stages.analyze(self.units(), request, self.directory, lambda stage: say(f"  {stage}"))

        outputs = [SUMMARY, "facts", "relations", "bitcode"]
        self._steps.run("analyze", key, [self.directory / name for name in outputs], analyze)
        return key

    def _relink(self, flavour: str) -> None:
        links = [each for each, _ in self.links()]
        rewritten = Results(self.directory.absolute()).bitcode
        for number, (each, bitcode) in enumerate(zip(links, rewritten, strict=True), 1):
            say(f"  {number} of {len(links)}: {each.output.name}")
            each.finish(bitcode, hardened=True)
        self._install(flavour)
        prefix = self.prefix_of(flavour)
        if any(each.is_library for each in links):
            (prefix / "lib").mkdir(exist_ok=True)
            shutil.copy(layout.RUNTIME_LIBRARY, prefix / "lib")
        for each in links:
            for path in [each.output, *prefix.rglob(each.output.name)]:
                if path.is_file() and _RUNTIME_SYMBOL not in path.read_bytes():
                    remove(prefix)
                    cause = f"the install commands linked '{path.name}' again, without protection"
                    raise fail(cause, self.recipe.path)

    def _verify(self) -> None:
        """The same check must fail on the plain build, or passing it would show nothing."""
        plain, hardened = (str(self.prefix_of(name)) for name in ("plain", "hardened"))
        for arguments in self.recipe.verify:
            command = f"keymoat verify {arguments.strip()}"
            if (
                self._steps.status(command, self._tree, self._environment(PREFIX=plain), {0, FOUND})
                == 0
            ):
                cause = f"'{command}' finds no leak in the plain build, so it shows nothing"
                raise fail(cause, self.recipe.path)
            self._shell([command], PREFIX=hardened)
        say("  the plain build leaks, and the hardened one does not")

    def _link(self, extra: Request) -> str:
        key, flavour = digest(self.analyze(extra), layout.RUNTIME_OBJECT), extra.flavour
        self._steps.run("link", key, [self.prefix_of(flavour)], lambda: self._relink(flavour))
        return key

    def harden(self, extra: Request) -> None:
        key = self._link(extra)
        if extra.audit:
            return
        variables = {name.upper(): str(self.prefix_of(name)) for name in ("hardened", "plain")}
        check, verify = self.recipe.check, self.recipe.verify
        self._steps.run("check", digest(key, *check), [], lambda: self._shell(check, **variables))
        if verify:
            self._steps.run("verify", digest(key, *check, *verify), [], self._verify)
        else:
            say(f"note: {self.recipe.path} has no 'verify', so nothing was searched for leaks")
