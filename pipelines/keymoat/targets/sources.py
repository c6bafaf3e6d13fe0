"""Gets a target's source: a download, a local tarball or a local tree."""

import hashlib
import os
import shutil
import subprocess
import urllib.request
from pathlib import Path

from ..support import layout
from ..support.errors import fail, run_tool
from ..support.files import scratch
from .recipe import Source

_TIMEOUT_SECONDS = 60


def verify(tarball: Path, source: Source, shown_as: object) -> None:
    with tarball.open("rb") as file:
        found = hashlib.file_digest(file, "sha256").hexdigest()
    if found != source.sha256.lower():
        raise fail(f"bad checksum: its SHA-256 is {found}, not {source.sha256}", shown_as)


def _from_url(url: str, tarball: Path) -> None:
    try:
        with urllib.request.urlopen(url, timeout=_TIMEOUT_SECONDS) as response:
            tarball.write_bytes(response.read())
    except (OSError, ValueError) as error:
        raise fail(f"cannot download it: {error}", url) from None


def _from_debian(path: str, tarball: Path) -> None:
    run_tool([layout.FETCH_DEBIAN, path, tarball])


def _from_crate(crate: str, tarball: Path) -> None:
    """Cargo knows the user's registry. To describe a crate, it downloads it to its cache."""
    if not shutil.which("cargo"):
        raise fail("it takes cargo to download a crate; or name the file with --source", crate)
    subprocess.run(["cargo", "info", "--", crate], cwd="/", capture_output=True, check=False)
    cache = Path(os.environ.get("CARGO_HOME", Path.home() / ".cargo")) / "registry" / "cache"
    found = next(cache.glob(f"*/{crate.replace('@', '-')}.crate"), None)
    if found is None:
        raise fail("cargo cannot download it; expected NAME@VERSION", crate)
    shutil.copy(found, tarball)


def download(source: Source, tarball: Path) -> None:
    """Leaves at `tarball` a file with the right checksum, or nothing."""
    fetch = {"url": _from_url, "debian": _from_debian, "crate": _from_crate}[source.kind]
    with scratch(tarball.parent) as temporary:
        draft = temporary / "download"
        fetch(source.place, draft)
        verify(draft, source, source.place)
        draft.rename(tarball)


def unpack(origin: Path, tree: Path) -> None:
    """Copies a tree, or unpacks a tarball without its top folder."""
    if origin.is_dir():
        shutil.copytree(origin, tree, symlinks=True)
    else:
        tree.mkdir()
        options = ["--strip-components=1", "--no-same-owner", "--force-local"]
        run_tool(["tar", "-xf", origin.absolute(), *options], tree)
