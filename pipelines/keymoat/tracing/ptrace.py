"""The requests of ptrace(2) that keymoat makes, on x86-64."""

import ctypes
import enum
import os
import struct
from dataclasses import dataclass

WAIT_FOR_THREADS = 0x40000000  # __WALL
SYSTEM_CALL_STOP = 0x85
REGISTERS = (
    *("r15", "r14", "r13", "r12", "rbp", "rbx", "r11", "r10", "r9", "r8", "rax", "rcx", "rdx"),
    *("rsi", "rdi", "orig_rax", "rip", "cs", "eflags", "rsp", "ss", "fs_base", "gs_base"),
    *("ds", "es", "fs", "gs"),
)
# TRACESYSGOOD, the four events below, and EXITKILL.
FOLLOW_EVERYTHING = 0x1F | 0x100000

_XSAVE_NOTE = 0x202
_MOST_XSAVE_BYTES = 1 << 14
_NO_RANDOM_ADDRESSES = 0x40000
_RT_TGSIGQUEUEINFO = 297
_SI_QUEUE = -1
_RSEQ_NUMBERS = 0, 4, 20, 24

_libc = ctypes.CDLL(None, use_errno=True)
_libc.ptrace.argtypes = [ctypes.c_long, ctypes.c_long, ctypes.c_void_p, ctypes.c_void_p]
_libc.ptrace.restype = ctypes.c_long


class Request(enum.IntEnum):
    POKE_USER = 6
    SINGLE_STEP = 9
    GET_REGISTERS = 12
    DETACH = 17
    SYSTEM_CALL = 24
    GET_EVENT_MESSAGE = 0x4201
    GET_REGISTER_SET = 0x4204
    SEIZE = 0x4206
    INTERRUPT = 0x4207
    LISTEN = 0x4208
    GET_SYSTEM_CALL = 0x420E
    GET_RSEQ = 0x420F


class Event(enum.IntEnum):
    FORK = 1
    VFORK = 2
    CLONE = 3
    EXEC = 4
    STOP = 128


@dataclass(frozen=True)
class SystemCall:
    number: int
    arguments: tuple[int, ...]


def request(what: Request, thread: int, address: int = 0, data: object = 0) -> None:
    if _libc.ptrace(what, thread, address, data) < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def _fetch(what: Request, thread: int, size: int, address: int = 0) -> bytes:
    buffer = ctypes.create_string_buffer(size)
    request(what, thread, address, buffer)
    return buffer.raw


def general_registers(thread: int) -> bytes:
    return _fetch(Request.GET_REGISTERS, thread, 8 * len(REGISTERS))


def registers(thread: int) -> dict[str, int]:
    return dict(zip(REGISTERS, memoryview(general_registers(thread)).cast("Q"), strict=True))


def set_register(thread: int, name: str, value: int) -> None:
    request(Request.POKE_USER, thread, 8 * REGISTERS.index(name), value)


def vector_registers(thread: int) -> bytes:
    """The thread's XSAVE area."""
    area = ctypes.create_string_buffer(_MOST_XSAVE_BYTES)
    vector = (ctypes.c_size_t * 2)(ctypes.addressof(area), len(area))
    request(Request.GET_REGISTER_SET, thread, _XSAVE_NOTE, vector)
    return area.raw[: vector[1]]


def cpu_numbers(thread: int) -> list[int]:
    """The addresses of the 32-bit words in which the kernel tells the thread where it runs."""
    try:
        area = int.from_bytes(_fetch(Request.GET_RSEQ, thread, 8, 8), "little")
    except OSError:  # Before Linux 5.13.
        return []
    return [area + offset for offset in _RSEQ_NUMBERS if area]


def event_message(thread: int) -> int:
    return int.from_bytes(_fetch(Request.GET_EVENT_MESSAGE, thread, 8), "little")


def system_call(thread: int) -> SystemCall | int:
    """The call that the thread is about to make, or the result of the one that it has made."""
    details = _fetch(Request.GET_SYSTEM_CALL, thread, 88, 88)
    number, *arguments = struct.unpack_from("q6Q", details, 24)
    return SystemCall(number, tuple(arguments)) if details[0] == 1 else int(number)


def fix_addresses() -> None:
    """Makes the programs that this process executes lay out their memory the same each time."""
    if _libc.personality(_NO_RANDOM_ADDRESSES) < 0:
        raise OSError(ctypes.get_errno(), "cannot turn off address randomisation")


def queue_signal(process: int, thread: int, number: int, error: int, value: int) -> None:
    details = struct.pack("iii4xiiq96x", number, error, _SI_QUEUE, os.getpid(), os.getuid(), value)
    _libc.syscall(_RT_TGSIGQUEUEINFO, process, thread, number, details)
