"""Small things about files that several stages need."""

import fcntl
import hashlib
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_DRAFT_PREFIX = ".keymoat-"
_LOCK = ".lock"
_held: set[Path] = set()


def digest(*parts: str | Path) -> str:
    """A hash of strings, and of the content of files and trees."""
    total = hashlib.sha256()
    for part in parts:
        if isinstance(part, str):
            content = part.encode(errors="surrogateescape")
        elif part.is_dir():
            names = sorted(path for path in part.rglob("*") if path.is_file())
            pairs = (digest(str(path.relative_to(part)), path) for path in names)
            content = "".join(pairs).encode()
        else:
            content = part.read_bytes()
        total.update(hashlib.sha256(content).digest())
    return total.hexdigest()


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


@contextmanager
def scratch(inside: Path | None = None) -> Iterator[Path]:
    """One that is `inside` a folder is a draft, which the next to lock that folder removes."""
    prefix = _DRAFT_PREFIX if inside else "keymoat-"
    with tempfile.TemporaryDirectory(prefix=prefix, dir=inside) as name:
        yield Path(name).absolute()


def write_whole(path: Path, text: str) -> None:
    if path.exists() and not path.is_file():  # A device or a pipe must not be renamed over.
        path.write_text(text, encoding="utf-8")
        return
    try:
        with scratch(path.resolve().parent) as temporary:
            (temporary / "draft").write_text(text, encoding="utf-8")
            (temporary / "draft").rename(path.resolve())
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None


@contextmanager
def locked(directory: Path) -> Iterator[None]:
    """Waits until no other keymoat works in `directory`, and clears what a killed one left."""
    name = directory.resolve() / _LOCK
    while name not in _held:
        directory.mkdir(parents=True, exist_ok=True)
        with name.open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if os.fstat(lock.fileno()).st_nlink == 0:  # Its last holder has removed the folder.
                continue
            for draft in directory.glob(_DRAFT_PREFIX + "*"):
                remove(draft)
            _held.add(name)
            try:
                yield
            finally:
                _held.remove(name)
            return
    yield


@contextmanager
def unchanging(directory: Path) -> Iterator[None]:
    """Keeps `locked` out of a folder, which need not be writable."""
    lock = None
    if directory.resolve() / _LOCK not in _held:
        with suppress(OSError):
            lock = os.open(directory / _LOCK, os.O_RDONLY)
            fcntl.flock(lock, fcntl.LOCK_SH)
    try:
        yield
    finally:
        if lock is not None:
            os.close(lock)
