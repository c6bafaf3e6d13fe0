"""Starts keymoat-cc. Most calls compile one C file, and those need none of the rest."""

import os
import sys

from ..support.installation import COMPILE
from .arguments import clang_command, is_probe, split_flags

_DECLINED = 100  # See extractor/Compile.cpp.
_SIGNALLED = 128
_INTERRUPTED = 130


def _compile_alone(arguments: list[str]) -> int:
    is_special = any(word in ("-E", "-###", "-v") or word[:1] == "@" for word in arguments)
    if "-c" not in arguments or is_special or is_probe(arguments):
        return _DECLINED
    child = os.posix_spawn(COMPILE, [COMPILE, *clang_command(arguments)], os.environ)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    return status if status >= 0 else _SIGNALLED - status


def main() -> None:
    try:
        status = _compile_alone(split_flags(sys.argv[1:])[1])
    except OSError:  # The long way names the cause.
        status = _DECLINED
    except KeyboardInterrupt:
        status = _INTERRUPTED
    if status != _DECLINED:
        os._exit(status)
    from . import cc  # noqa: PLC0415

    cc.main()
