"""Where keymoat's own parts are."""

from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]

SCHEMA = ROOT / "facts-schema"
DATALOG = ROOT / "datalog"
RULES = ROOT / "rules"
RECIPES = ROOT / "pipelines" / "recipes"
INCLUDE = ROOT / "runtime" / "include"
ENGINE_CRATE = DATALOG / "engine"
INSTALL_PACKAGES = ROOT / "tools" / "install-packages"
FETCH_DEBIAN = ROOT / "tools" / "fetch-debian"

BUILD = ROOT / "build"
COMMANDS = BUILD / "bin"
CARGO_TARGET = BUILD / "cargo"
ENGINES = BUILD / "engines"

_NATIVE = BUILD / "lib" / "keymoat"
PRAGMA_PLUGIN = _NATIVE / "libpragma.so"
PREPARE = _NATIVE / "keymoat-prepare"
EXTRACT = _NATIVE / "keymoat-extract"
TRANSLATE = _NATIVE / "keymoat-translate"
INSTRUMENT = _NATIVE / "keymoat-instrument"
SUBSTITUTE_PLUGIN = _NATIVE / "libsubstitute.so"
RUNTIME_OBJECT = _NATIVE / "runtime.o"
RUNTIME_LIBRARY = _NATIVE / "libkeymoat.so.1"

CLANG = "clang-19"
LLD = "ld.lld-19"
NM = "llvm-nm-19"
SYMBOLIZER = "llvm-symbolizer-19"
LOADER = "/lib64/ld-linux-x86-64.so.2"
