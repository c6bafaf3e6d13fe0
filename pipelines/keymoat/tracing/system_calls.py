"""Linux's system calls: their numbers, from the kernel's own header, and the data that they get."""

import re
import struct
import subprocess
from functools import cache

from ..support import layout
from .processes import Process
from .ptrace import SystemCall

_MOST_RECEIVED = 1 << 20


@cache
def numbers() -> dict[str, int]:
    command = [layout.CLANG, "-E", "-dM", "-include", "asm/unistd.h", "-xc", "/dev/null"]
    macros = subprocess.run(command, capture_output=True, text=True, check=False).stdout
    return {name: int(number) for name, number in re.findall(r"__NR_(\w+) (\d+)", macros)}


@cache
def name_of(number: int) -> str:
    return next((name for name, each in numbers().items() if each == number), str(number))


def received(process: Process, call: SystemCall, result: int) -> bytes:
    """The data that a call which has just returned has read, up to 1 MiB of it."""
    size, (_, address, count, *_) = min(max(result, 0), _MOST_RECEIVED), call.arguments
    match name_of(call.number):
        case "read" | "pread64" | "recvfrom":
            return process.read(address, size)
        case "recvmsg" if size:
            address, count = process.word(address + 16), process.word(address + 24)
        case "readv" | "preadv" | "preadv2" if size:
            pass
        case _:
            return b""
    data = b""
    for start, length in struct.iter_unpack("QQ", process.read(address, 16 * count)):
        data += process.read(start, min(length, size - len(data)))
    return data
