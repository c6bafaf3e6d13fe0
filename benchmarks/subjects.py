"""The things that are timed: a library's workload, a command, or a server."""

import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path

from keymoat.support import layout
from keymoat.support.installation import llvm_tool

sys.path.insert(0, str(layout.ROOT / "tests"))

from support import tls

WARM_UP_CONNECTIONS = 400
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
    peak_kib: Callable[[], int]
    warm_up: Callable[[int], object]
    least_count: int = 1


@dataclass(frozen=True)
class Setting:
    """A folder in which one launch runs its own `copy` of the build in `prefix`."""

    prefix: Path
    folder: Path
    backend: str
    plain: Path

    @property
    def copy(self) -> Path:
        return self.folder / "copy"

    @property
    def environment(self) -> dict[str, str]:
        libraries = {"LD_LIBRARY_PATH": str(self.copy / "lib"), "OPENSSL_CONF": os.devnull}
        return os.environ | libraries | {"KEYMOAT_BACKEND": self.backend}

    def gates(self) -> int:
        """What the processes that have ended here have counted."""
        text = "".join(path.read_text(encoding="utf-8") for path in self.folder.glob("*.log"))
        return sum(map(int, re.findall(r"^keymoat: (\d+) gates$", text, re.MULTILINE)))


@contextmanager
def set_up(
    parent: Path, prefix: Path, backend: str, plain: Path | None = None
) -> Iterator[Setting]:
    """Where a file's pages lie in memory changes the speed of its code, so all are laid anew."""
    with tempfile.TemporaryDirectory(dir=parent) as name:
        setting = Setting(prefix, Path(name), backend, plain or prefix.with_name("plain"))
        for each in parent, setting.folder:
            each.chmod(0o755)  # A server that starts as root reads them as nobody.
        unused = shutil.ignore_patterns("include", "share")
        shutil.copytree(prefix, setting.copy, symlinks=True, ignore=unused)
        yield setting


def count_gates(
    start: Callable[[Setting], AbstractContextManager[Subject]],
    prefix: Path,
    parent: Path,
    operations: tuple[int, int],
) -> float:
    """Gates per operation, from two runs of different lengths, so that the warm-up cancels out."""
    with set_up(parent, prefix.with_name("plain"), "count") as setting, start(setting):
        pass  # It makes what all runs share.
    counts = []
    for count in operations:
        with set_up(parent, prefix, "count") as setting:
            with start(setting) as subject:
                subject.warm_up(operations[0])
                subject.sample(count)
            counts.append(setting.gates())
    return round((counts[1] - counts[0]) / (operations[1] - operations[0]), 1)


def code_size(binary: Path) -> int:
    """The bytes of machine code."""
    sections = subprocess.check_output(
        [llvm_tool("llvm-objdump"), "--section-headers", binary], text=True
    )
    return sum(int(line.split()[2], 16) for line in sections.splitlines() if line.endswith("TEXT"))


def peak_kib_of(pid: object) -> int:
    status = Path(f"/proc/{pid}/status").read_text(encoding="utf-8")
    return int(status.partition("VmHWM:")[2].split()[0])


def cpu_nanoseconds(processes: Iterable[object]) -> int:
    threads = (path for pid in processes for path in Path(f"/proc/{pid}/task").glob("*/schedstat"))
    return sum(int(path.read_text(encoding="utf-8").split()[0]) for path in threads)


@contextmanager
def workload(setting: Setting, *arguments: object) -> Iterator[Subject]:
    """A program of workloads/, which times itself."""
    target = next(each.name for each in setting.prefix.parents if each.name in LIBRARIES)
    program, plain = setting.folder.parent / target, setting.plain
    if not program.exists():
        flags = ["-O2", f"-I{plain}/include", f"-L{plain}/lib", LIBRARIES[target]]
        subprocess.run([layout.CLANG, WORKLOADS / f"{target}.c", *flags, "-o", program], check=True)
    with sampling(setting, program, *arguments) as subject:
        yield subject


@contextmanager
def sampling(setting: Setting, program: Path, *arguments: object) -> Iterator[Subject]:
    folder = setting.folder
    with (
        (folder / "workload.log").open("w") as log,
        subprocess.Popen(
            [program, *map(str, arguments)],
            cwd=folder.parent,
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

        sample(0)
        yield Subject(sample, lambda: peak_kib_of(process.pid), sample)


@contextmanager
def command(setting: Setting, size: int, name: str, *arguments: str) -> Iterator[Subject]:
    """The CPU time of a whole process, whose input is `size` bytes."""
    text, peak = setting.folder.parent / f"{size}.input", setting.folder / "peak"
    if not text.exists():
        text.write_bytes(bytes(size))

    def once(*wrapper: str) -> float:
        with text.open("rb") as source, (setting.folder / "command.log").open("a") as log:
            process = subprocess.Popen(
                [*wrapper, setting.copy / "bin" / name, *arguments],
                env=setting.environment,
                stdin=source,
                stdout=subprocess.DEVNULL,
                stderr=log,
            )
            _, status, usage = os.wait4(process.pid, 0)
        assert status == 0
        return (usage.ru_utime + usage.ru_stime) * 1e9

    def peak_kib() -> int:
        # A child of this process would start from Python's own peak.
        once("time", "--format=%M", f"--output={peak}")
        return int(peak.read_text(encoding="utf-8"))

    yield Subject(lambda count: sum(once() for _ in range(count)), peak_kib, lambda _: None)


@contextmanager
def server(setting: Setting, name: str, untimed: int, timed: int) -> Iterator[Subject]:
    """The CPU time of the server alone, for a TLS 1.2 connection over P-256 and one request.

    The first connections of a sample find the caches filled by another build. A busy server's do
    not, so `untimed` of them go before the `timed` ones.
    """
    context = tls.client(tls.VERSIONS[0])
    context.set_ecdh_curve("prime256v1")
    variables = {"KEYMOAT_BACKEND": setting.backend, "OPENSSL_CONF": os.devnull}
    with tls.serving(name, setting.copy, setting.folder, variables) as running:

        def sample(count: int) -> float:
            for _ in range(untimed):
                tls.fetch_page(context, running.port).close()
            before = cpu_nanoseconds(running.workers())
            for _ in range(count):
                tls.fetch_page(context, running.port).close()
            return cpu_nanoseconds(running.workers()) - before

        def peak_kib() -> int:
            return max(map(peak_kib_of, running.workers()))

        # Each of Apache's threads pays for its first gate.
        yield Subject(sample, peak_kib, lambda _: sample(WARM_UP_CONNECTIONS), timed)
        running.process.send_signal(signal.SIGTERM)
        running.process.wait()
