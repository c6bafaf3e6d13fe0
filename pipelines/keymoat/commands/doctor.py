"""`keymoat doctor`: whether this machine can build and run hardened programs, and the fixes."""

import ctypes
import os
import re
import resource
import shutil
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ..analysis import engine
from ..support import layout
from ..support.errors import KeymoatError
from ..support.files import scratch

_LEAST_RUST = 85
_LEAST_LOCKED = 8 << 20
_MEMFD_SECRET = 447
_REINSTALL = "install keymoat again" if layout.IS_INSTALLED else "make build"
_TRIAL = """
#include <unistd.h>
int main(void) {
  char key[16] = "not a secret";
#pragma tainter cryptotag(key)
  return write(1, key, 3) != 3;
}
"""


@dataclass(frozen=True)
class Finding:
    """`status` is "ok", "error", "warning", or "note" for what few users need."""

    status: str
    subject: str
    detail: str
    fix: str = ""

    def __str__(self) -> str:
        return f"{self.status + ':':9}{self.subject}: {self.detail}" + (
            self.fix and f"\n{'':9}fix: {self.fix}"
        )


def _run(*command: str | Path, text: str = "") -> tuple[int, str]:
    try:
        done = subprocess.run(command, input=text.encode(), capture_output=True, check=False)
    except OSError as error:
        return 127, str(error.strerror)
    said = (done.stdout or done.stderr).decode(errors="replace").strip()
    return done.returncode, said.partition("\n")[0]


def _install(debian: str, fedora: str) -> str:
    return f"sudo apt install {debian}, or sudo dnf install {fedora}"


def _tool(subject: str, command: str, package: str) -> Finding:
    status, version = _run(command, "--version")
    if status:
        fix = _install(f"{package}-{layout.LLVM}", f"{package}{layout.LLVM}")
        return Finding("error", subject, f"{command} does not run", fix)
    return Finding("ok", subject, version if layout.LLVM in version else command)


def _native_parts() -> Finding:
    parts = layout.PRAGMA_PLUGIN, layout.SUBSTITUTE_PLUGIN, layout.RUNTIME_OBJECT, layout.COMPILE
    if missing := [part for part in parts if not part.exists()]:
        return Finding("error", "keymoat's tools", f"{missing[0]} is missing", _REINSTALL)
    _, said = _run(layout.COMPILE)
    if not said.startswith("usage"):
        fix = _install(f"libclang-cpp{layout.LLVM}", f"clang{layout.LLVM}-libs")
        return Finding("error", "keymoat's tools", said, fix)
    return Finding("ok", "keymoat's tools", str(layout.NATIVE))


def _engines() -> Iterator[Finding]:
    try:
        missing = [name for name in engine.ANALYSES if not engine.has_stock_engine(name)]
        problem = f"the {missing[0]} analysis is not compiled" if missing else ""
    except (KeymoatError, OSError) as error:
        problem = str(error)
    if problem:
        yield Finding("error", "embedded engine", problem, _REINSTALL)
    else:
        yield Finding("ok", "embedded engine", "both analyses are compiled")

    _, version = _run("rustc", "--version")
    minor = re.match(r"rustc 1\.(\d+)", version)
    if minor and int(minor[1]) >= _LEAST_RUST and shutil.which("cargo"):
        yield Finding("ok", "Rust", version)
    else:
        detail = f"there is no 1.{_LEAST_RUST} or later; only Datalog rules of your own need it"
        yield Finding("note", "Rust", detail, _install("cargo-web", "cargo"))

    if souffle := shutil.which("souffle"):
        yield Finding("ok", "Soufflé", souffle)
    else:
        fix = "build it from github.com/souffle-lang/souffle, and put it on PATH"
        yield Finding("note", "Soufflé", "it is not on PATH; only --engine souffle needs it", fix)


def _protection_keys() -> Finding:
    libc = ctypes.CDLL(None, use_errno=True)
    keys = list(iter(lambda: libc.pkey_alloc(0, 0), -1))
    cause = os.strerror(ctypes.get_errno())
    for key in keys:
        libc.pkey_free(key)
    if keys:
        return Finding("ok", "protection keys", f"{len(keys)} are available")
    flags = Path("/proc/cpuinfo").read_text(encoding="utf-8").split()
    if "ospke" in flags:
        fix = "allow pkey_alloc and pkey_mprotect in this sandbox's seccomp profile"
    elif "pku" in flags:
        fix = "boot a kernel with CONFIG_X86_INTEL_MEMORY_PROTECTION_KEYS, and without `nopku`"
    else:
        fix = "run on a Xeon since Skylake or an AMD since Zen 3; in a VM, pass the CPU's pku flag"
    detail = f"there are none ({cause}), so hardened programs fall back to mprotect and one thread"
    return Finding("warning", "protection keys", detail, fix)


def _locked_memory() -> Finding:
    limit = resource.getrlimit(resource.RLIMIT_MEMLOCK)[0]
    if limit == resource.RLIM_INFINITY or limit >= _LEAST_LOCKED:
        return Finding("ok", "locked memory", f"{limit >> 20} MiB" if limit > 0 else "no limit")
    detail = f"only {limit >> 10} KiB may be locked, so secrets may be swapped out"
    return Finding(
        "warning", "locked memory", detail, "ulimit -l 8192, or LimitMEMLOCK= in systemd"
    )


def _secret_memory() -> Finding:
    libc = ctypes.CDLL(None, use_errno=True)
    if (file := libc.syscall(_MEMFD_SECRET, os.O_CLOEXEC)) >= 0:
        os.close(file)
        return Finding("ok", "memfd_secret", "a sealed program's window is hidden from the kernel")
    cause = os.strerror(ctypes.get_errno())
    detail = f"it is not there ({cause}), so root can read a sealed program's window"
    fix = "boot Linux 6.5 or later, or 5.14 with secretmem.enable=y; allow it in a seccomp profile"
    return Finding("note", "memfd_secret", detail, fix)


def _trial() -> Finding:
    with scratch() as folder:
        program = folder / "trial"
        status, said = _run(
            layout.commands() / "keymoat-cc", "-xc", "-", "-o", program, text=_TRIAL
        )
        if not status:
            status, said = _run(program)
    if status:
        return Finding("error", "a trial", said, _install("gcc libc6-dev", "gcc glibc-devel"))
    return Finding("ok", "a trial", "a small program is hardened, and runs")


def examine() -> list[Finding]:
    findings = [
        _tool("Clang", layout.CLANG, "clang"),
        _tool("lld", layout.LLD, "lld"),
        _tool("LLVM's tools", layout.SYMBOLIZER, "llvm"),
        _native_parts(),
        *_engines(),
        _protection_keys(),
        _locked_memory(),
        _secret_memory(),
    ]
    is_ready = all(each.status != "error" for each in findings)
    return [*findings, _trial()] if is_ready else findings
