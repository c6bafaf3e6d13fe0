"""Where keymoat's own parts are. A wheel has a copy of the checkout's, in the same places."""

import os
from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent
IS_INSTALLED = (_PACKAGE / "parts").is_dir()
ROOT = _PACKAGE / "parts" if IS_INSTALLED else _PACKAGE.parents[1]

SCHEMA = ROOT / "facts-schema"
DATALOG = ROOT / "datalog"
RULES = ROOT / "rules"
RECIPES = ROOT / "pipelines" / "recipes"
INCLUDE = ROOT / "runtime" / "include"
ENGINE_CRATE = DATALOG / "engine"
INSTALL_PACKAGES = ROOT / "tools" / "install-packages"
FETCH_DEBIAN = ROOT / "tools" / "fetch-debian"
MANUAL = ROOT / "docs"

BUILD = ROOT / "build"
STOCK_ENGINES = BUILD / "engines"

NATIVE = BUILD / "lib" / "keymoat"
PRAGMA_PLUGIN = NATIVE / "libpragma.so"
PREPARE = NATIVE / "keymoat-prepare"
BIND = NATIVE / "keymoat-bind"
EXTRACT = NATIVE / "keymoat-extract"
TRANSLATE = NATIVE / "keymoat-translate"
INSTRUMENT = NATIVE / "keymoat-instrument"
SUBSTITUTE_PLUGIN = NATIVE / "libsubstitute.so"
RUNTIME_OBJECT = NATIVE / "runtime.o"
RUNTIME_LIBRARY = NATIVE / "libkeymoat.so.1"

CLANG = "clang-19"
LLD = "ld.lld-19"
NM = "llvm-nm-19"
OBJCOPY = "llvm-objcopy-19"
SYMBOLIZER = "llvm-symbolizer-19"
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
