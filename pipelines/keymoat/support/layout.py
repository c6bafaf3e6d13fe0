"""Where keymoat's own parts are. A wheel has a copy of the checkout's, in the same places."""

import os
from pathlib import Path

from . import installation

IS_INSTALLED = installation.IS_INSTALLED
ROOT = Path(installation.ROOT)

SCHEMA = ROOT / "facts-schema"
DATALOG = ROOT / "datalog"
RULES = ROOT / "rules"
RECIPES = ROOT / "pipelines" / "recipes"
INCLUDE = Path(installation.INCLUDE)
ENGINE_CRATE = DATALOG / "engine"
INSTALL_PACKAGES = ROOT / "tools" / "install-packages"
FETCH_DEBIAN = ROOT / "tools" / "fetch-debian"
MANUAL = ROOT / "docs"

BUILD = ROOT / "build"
STOCK_ENGINES = BUILD / "engines"

NATIVE = Path(installation.NATIVE)
PRAGMA_PLUGIN = Path(installation.PRAGMA_PLUGIN)
COMPILE = Path(installation.COMPILE)
PREPARE = NATIVE / "keymoat-prepare"
BIND = NATIVE / "keymoat-bind"
EXTRACT = NATIVE / "keymoat-extract"
TRANSLATE = NATIVE / "keymoat-translate"
INSTRUMENT = NATIVE / "keymoat-instrument"
SUBSTITUTE_PLUGIN = NATIVE / "libsubstitute.so"
CODECS = [NATIVE / f"{name}.{kind}" for name in ("mask", "encrypt") for kind in ("bc", "s")]
RUNTIME_OBJECT = NATIVE / "runtime.o"
RUNTIME_LIBRARY = NATIVE / "libkeymoat.so.1"

LLVM = installation.LLVM
CLANG = installation.CLANG
LLD = installation.LLD
NM = installation.llvm_tool("llvm-nm")
OBJCOPY = installation.llvm_tool("llvm-objcopy")
SYMBOLIZER = installation.llvm_tool("llvm-symbolizer")
DWARFDUMP = installation.llvm_tool("llvm-dwarfdump")
LOADER = "/lib64/ld-linux-x86-64.so.2"


def cache() -> Path:
    """Where Datalog is compiled. An installation may be read-only."""
    if chosen := os.environ.get("KEYMOAT_CACHE"):
        return Path(chosen).absolute()
    if not IS_INSTALLED:
        return BUILD
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "keymoat"


def commands() -> Path:
    """The folder of `keymoat` and `keymoat-cc`, which need not be on PATH."""
    if not IS_INSTALLED:
        return BUILD / "bin"
    from importlib.metadata import files  # noqa: PLC0415 (a compilation need not pay for this)

    script = next(each for each in files("keymoat") or [] if each.name == "keymoat-cc")
    return Path(script.locate()).resolve().parent
