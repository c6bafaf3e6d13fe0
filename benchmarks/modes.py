"""Usage: build/venv/bin/python benchmarks/modes.py [WORD...]

Times masked and encrypted builds in turns with plain ones that have no assembly either, and writes
out/bench/modes.csv. Words choose the workloads that have them all in their title, target or mode.
"""

import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import services
from keymoat.analysis.request import Request
from keymoat.support import layout
from keymoat.support.errors import exit_status, fail
from keymoat.support.files import locked
from keymoat.targets.recipe import read_recipe
from keymoat.targets.target import Target
from reports import HAS_KEYS, OUT, show, write_table
from services import service
from subjects import WORKLOADS, Setting, Subject, command, sampling, set_up, workload

SECONDS = float(os.environ.get("BENCH_SECONDS", "12"))
SAMPLE_NANOSECONDS = 2e6
LAUNCHES = 4


@dataclass(frozen=True)
class Case:
    title: str
    target: str
    mode: str
    # The paper's ratio for the nearest workload; for masking, with sound masks.
    paper: float
    subject: Callable[..., AbstractContextManager[Subject]]
    arguments: tuple[object, ...]


@contextmanager
def minisign(setting: Setting) -> Iterator[Subject]:
    """Signs 1 KiB with a key that has no password."""
    key, public, signature = (str(setting.folder / name) for name in ("key", "public", "signature"))
    generate = [setting.plain / "bin/minisign", "-G", "-W", "-s", key, "-p", public]
    subprocess.run(generate, check=True, capture_output=True)
    arguments = "-S", "-s", key, "-m", "/dev/stdin", "-x", signature
    with command(setting, 1024, "minisign", *arguments) as subject:
        yield subject


@contextmanager
def masked_caller(setting: Setting, name: str, operation: str) -> Iterator[Subject]:
    """A program of workloads/ that holds the secrets itself, and so is masked too."""
    program = setting.folder.parent / f"{name}-{setting.prefix.name}"
    tree = setting.plain.parent / "work/source"
    flags = {
        "mbedtls": [f"-I{tree}/include", f"{tree}/library/libmbedcrypto.a"],
        "wolfssl": [f"-I{setting.plain}/include", f"-L{setting.prefix}/lib", "-lwolfssl"],
    }[name]
    if setting.prefix != setting.plain:
        flags += ["--keymoat-protect=mask", f"--keymoat-tags={WORKLOADS / name}.toml"]
        flags += [f"--keymoat-library={name}"] if name == "mbedtls" else []
    if not program.exists():
        compiler = layout.commands() / "keymoat-cc"
        subprocess.run(
            [compiler, "-O2", WORKLOADS / f"{name}.c", *flags, "-o", program], check=True
        )
    with sampling(setting, program, operation) as subject:
        yield subject


def masked_calls(title: str, name: str, papers: dict[str, float]) -> list[Case]:
    return [
        Case(f"{title} {each}", name, "mask", paper, masked_caller, (name, each.lower()))
        for each, paper in papers.items()
    ]


CASES = [
    Case("libsodium Ed25519", "libsodium", "mask", 3.40, workload, ("sign",)),
    Case("libsodium HMAC-SHA-512", "libsodium", "mask", 3.23, workload, ("authenticate",)),
    *masked_calls(
        "Mbed TLS",
        "mbedtls",
        {"AES": 1.72, "Base64": 1.64, "ChaCha20": 2.07, "ECDH": 2.07, "ECDSA": 2.06, "RSA": 2.47},
    ),
    Case("OpenSSL ECDH", "openssl", "mask", 6.22, workload, ("ecdh", "P-256")),
    Case("OpenSSL ECDSA", "openssl", "mask", 3.91, workload, ("ecdsa", "P-256")),
    *masked_calls(
        "wolfSSL",
        "wolfssl",
        {"AES": 3.33, "ChaCha20": 1.05, "ECDH": 2.10, "ECDSA": 4.77, "EdDSA": 3.09, "RSA": 1.31},
    ),
    Case("ssh-agent, a signature", "openssh", "encrypt", 1.04, service, (services.ssh_agent,)),
    Case("minisign, a signature", "minisign", "encrypt", 1.33, minisign, ()),
    Case("Mbed TLS, a connection", "mbedtls", "encrypt", 1.13, service, (services.mbedtls,)),
    Case("lighttpd, a request", "lighttpd", "encrypt", 1.08, service, (services.lighttpd,)),
    Case("memcached, a get", "memcached", "encrypt", 1.00, service, (services.memcached,)),
]


def launch(case: Case, target: Target, parent: Path, chance: random.Random) -> list[list[float]]:
    """Rounds of nanoseconds per operation: of the plain build, and of the other."""
    prefixes = [target.prefix_of("plain"), target.prefix_of("hardened")]
    with ExitStack() as running:
        settings = (running.enter_context(set_up(parent, p, "", prefixes[0])) for p in prefixes)
        both = [running.enter_context(case.subject(each, *case.arguments)) for each in settings]
        count = both[0].least_count
        while both[0].sample(count) < SAMPLE_NANOSECONDS:
            count *= 2
        both[1].sample(count)
        rounds: list[list[float]] = []
        deadline = time.monotonic() + SECONDS / LAUNCHES
        while not rounds or time.monotonic() < deadline:
            times = {at: both[at].sample(count) / count for at in chance.sample(range(2), 2)}
            rounds.append([times[0], times[1]])
        return rounds


def measure(case: Case, target: Target, parent: Path) -> dict[str, object]:
    chance = random.Random(0)
    launches = [launch(case, target, parent, chance) for _ in range(LAUNCHES)]
    ratios = [statistics.median(other / plain for plain, other in each) for each in launches]
    plain = statistics.median(each[0] for rounds in launches for each in rounds)
    return {
        "workload": case.title,
        "mode": case.mode,
        "plain_microseconds": round(plain / 1000, 1),
        "ratio": round(statistics.median(ratios), 2),
        "least": round(min(ratios), 2),
        "most": round(max(ratios), 2),
        "paper": case.paper,
    }


def main(words: list[str]) -> None:
    cases = [c for c in CASES if all(w in f"{c.target} {c.mode} {c.title}" for w in words)]
    if not cases:
        raise fail(f"no such workload; there are {'; '.join(case.title for case in CASES)}")
    # Without protection keys, a masked build's time would be that of its `mprotect` calls.
    cases = [case for case in cases if HAS_KEYS or case.mode != "mask"]
    targets = [Target(read_recipe(c.target, c.mode), OUT / c.target, None) for c in cases]
    for target in targets:
        with locked(target.work):
            target.harden(Request())
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    rows: list[dict[str, object]] = []
    with tempfile.TemporaryDirectory() as name:
        for case, target in zip(cases, targets, strict=True):
            rows.append(measure(case, target, Path(name)))
            show(rows[-1], is_first=len(rows) == 1)
    masked = [float(str(row["ratio"])) for row in rows if row["mode"] == "mask"]
    if masked:
        print(f"geometric mean of the masked: {statistics.geometric_mean(masked):.2f}")
    if rows:
        write_table("modes", rows)


if __name__ == "__main__":
    sys.exit(exit_status(lambda: main(sys.argv[1:])))
