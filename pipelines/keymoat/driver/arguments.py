"""The little that keymoat-cc reads of its command line, and what it adds for Clang.

Every compilation loads this, so it imports nothing that takes time.
"""

import os

from ..support.installation import CLANG, INCLUDE, LLD, PRAGMA_PLUGIN

PREFIX = "--keymoat-"
OPEN_ENVELOPES = "--fat-lto-objects"
_PROBE_FOLDERS = {"CMakeTmp", "CMakeScratch", "CompilerIdC", "meson-private"}


def split_flags(command_line: list[str]) -> tuple[list[str], list[str]]:
    """Our flags, also those that are passed as the linker's, and the other arguments."""
    flags, arguments = [], []
    for word in command_line:
        parts = word.split(",")[1:] if word.startswith("-Wl,") else [word]
        ours = [part for part in parts if part.startswith(PREFIX)]
        flags += ours
        if not ours:
            arguments.append(word)
        elif others := [part for part in parts if part not in ours]:
            arguments.append(",".join(["-Wl", *others]))
        elif arguments[-1:] == ["-Xlinker"]:
            arguments.pop()
    return flags, arguments


def is_probe(arguments: list[str]) -> bool:
    """Whether autoconf, CMake or Meson compiles this to learn about the compiler."""
    paths = [word.split("/") for word in [*os.getcwd().split("/")[-2:], *arguments]]
    return any(
        os.path.splitext(parts[-1])[0] == "conftest" != parts[-1] or _PROBE_FOLDERS & {*parts}
        for parts in paths
    )


def clang_command(arguments: list[str], *, may_link: bool = False) -> list[str]:
    """Clang takes a flag for the linker as an input, and would link even for a bare `-v`."""
    ours = ["-D__KEYMOAT__", "-isystem", INCLUDE, f"-fplugin={PRAGMA_PLUGIN}"]
    ours += ["-fuse-ld=lld", f"--ld-path={LLD}"]
    ours += [f"-Wl,{OPEN_ENVELOPES}"] if may_link else []
    # The code that stands in for a pragma must not draw these.
    ours += ["-Wno-declaration-after-statement", "-Wno-extra-semi-stmt"]
    return [
        CLANG,
        *arguments,
        "--start-no-unused-arguments",
        *ours,
        "--end-no-unused-arguments",
    ]
