"""The things that are timed: a library's workload, a command, or a server."""

import os
import re
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from keymoat import layout

sys.path.insert(0, str(layout.ROOT / "tests"))

from support import tls

WORKLOADS = Path(__file__).with_name("workloads")
LIBRARIES = {
    "openssl": "-lcrypto",
    "libsodium": "-lsodium",
    "libhydrogen": "-lhydrogen",
    "libxcrypt": "-lcrypt",
}


@dataclass
class Subject:
    """`sample` runs the operation so many times, and returns the nanoseconds of that."""

    sample: Callable[[int], float]
    peak_kib: Callable[[], int | None]


@dataclass(frozen=True)
class Setting:
    prefix: Path
    folder: Path
    backend: str

    @property
    def environment(self) -> dict[str, str]:
        libraries = {"LD_LIBRARY_PATH": str(self.prefix / "lib"), "OPENSSL_CONF": os.devnull}
        return os.environ | libraries | {"KEYMOAT_BACKEND": self.backend}

    def gates(self) -> int:
        """What the processes that have ended here have counted."""
        text = "".join(path.read_text(encoding="utf-8") for path in self.folder.glob("*.log"))
        return sum(map(int, re.findall(r"^keymoat: (\d+) gates$", text, re.MULTILINE)))


def _peak_kib(pid: object) -> int:
    status = Path(f"/proc/{pid}/status").read_text(encoding="utf-8")
    return int(status.partition("VmHWM:")[2].split()[0])


@contextmanager
def workload(setting: Setting, *arguments: str) -> Iterator[Subject]:
    target, prefix, folder = setting.prefix.parent.name, setting.prefix, setting.folder
    flags = ["-O2", f"-I{prefix}/include", f"-L{prefix}/lib", LIBRARIES[target]]
    subprocess.run([layout.CLANG, WORKLOADS / f"{target}.c", *flags], cwd=folder, check=True)
    with (
        (folder / "workload.log").open("w") as log,
        subprocess.Popen(
            ["./a.out", *arguments],
            cwd=folder,
            env=setting.environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            text=True,
        ) as process,
    ):

        def sample(count: int) -> float:
            assert process.stdout
            print(count, file=process.stdin, flush=True)
            return float(process.stdout.readline())

        yield Subject(sample, lambda: _peak_kib(process.pid))


@contextmanager
def ccrypt(setting: Setting) -> Iterator[Subject]:
    """CPU time, start-up included."""
    text = setting.folder / "text"
    text.write_bytes(bytes(64 << 20))

    def once() -> float:
        with text.open("rb") as source, (setting.folder / "ccrypt.log").open("a") as log:
            process = subprocess.Popen(
                [setting.prefix / "bin/ccrypt", "-e", "-K", "workload"],
                env=setting.environment,
                stdin=source,
                stdout=subprocess.DEVNULL,
                stderr=log,
            )
            _, status, usage = os.wait4(process.pid, 0)
        assert status == 0
        return (usage.ru_utime + usage.ru_stime) * 1e9

    yield Subject(lambda count: sum(once() for _ in range(count)), lambda: None)


@contextmanager
def server(setting: Setting, name: str) -> Iterator[Subject]:
    """The CPU time of the server alone, for a TLS 1.2 connection over P-256 and one request."""
    context = tls.client(tls.VERSIONS[0])
    context.set_ecdh_curve("prime256v1")
    variables = {"KEYMOAT_BACKEND": setting.backend, "OPENSSL_CONF": os.devnull}
    with tls.serving(name, setting.prefix, setting.folder, variables) as running:

        def used() -> int:
            threads = (
                path
                for pid in running.workers()
                for path in Path(f"/proc/{pid}/task").glob("*/schedstat")
            )
            return sum(int(path.read_text(encoding="utf-8").split()[0]) for path in threads)

        def sample(count: int) -> float:
            before = used()
            for _ in range(count):
                tls.fetch_page(context, running.port).close()
            return used() - before

        yield Subject(sample, lambda: max(map(_peak_kib, running.workers())))
        running.process.send_signal(signal.SIGTERM)
        running.process.wait()
