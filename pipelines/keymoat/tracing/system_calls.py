"""The numbers of Linux's system calls, from the kernel's own header."""

import re
import subprocess
from functools import cache

from ..support import layout


@cache
def numbers() -> dict[str, int]:
    command = [layout.CLANG, "-E", "-dM", "-include", "asm/unistd.h", "-xc", "/dev/null"]
    macros = subprocess.run(command, capture_output=True, text=True, check=False).stdout
    return {name: int(number) for name, number in re.findall(r"__NR_(\w+) (\d+)", macros)}


def name_of(number: int) -> str:
    return next((name for name, each in numbers().items() if each == number), str(number))
