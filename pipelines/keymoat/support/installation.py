"""Where keymoat's native parts are, and the tools of the LLVM that they were built with.

Every compilation loads this, so it imports nothing that takes time.
"""

import os

_PACKAGE = os.path.dirname(os.path.dirname(os.path.realpath(__file__)))
IS_INSTALLED = os.path.isdir(f"{_PACKAGE}/parts")
ROOT = f"{_PACKAGE}/parts" if IS_INSTALLED else os.path.dirname(os.path.dirname(_PACKAGE))
NATIVE = f"{ROOT}/build/lib/keymoat"
INCLUDE = f"{ROOT}/runtime/include"
PRAGMA_PLUGIN = f"{NATIVE}/libpragma.so"
COMPILE = f"{NATIVE}/keymoat-compile"


def _llvm_version() -> str:
    try:
        with open(f"{NATIVE}/llvm-version", encoding="utf-8") as file:
            return file.read().strip()
    except FileNotFoundError:  # Nothing is built yet.
        return "19"


LLVM = _llvm_version()


def _on_path(command: str) -> list[str]:
    places = (f"{folder}/{command}" for folder in os.environ.get("PATH", "").split(os.pathsep))
    return [each for each in places if os.access(each, os.X_OK)]


def llvm_tool(name: str) -> str:
    """Debian puts the version in each tool's name. Elsewhere the tools lie beside `clang-N`."""
    if not _on_path(f"{name}-{LLVM}"):
        for clang in _on_path(f"clang-{LLVM}"):
            if os.access(beside := f"{os.path.dirname(os.path.realpath(clang))}/{name}", os.X_OK):
                return beside
    return f"{name}-{LLVM}"


CLANG = f"clang-{LLVM}"
LLD = llvm_tool("ld.lld")
