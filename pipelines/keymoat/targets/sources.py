"""Gets a target's source: a download, a local tarball or a local tree."""

import hashlib
import os
import shutil
import subprocess
import urllib.request
from http.client import HTTPException
from pathlib import Path

from ..support import layout
from ..support.errors import KeymoatError, fail, run_tool
from ..support.files import scratch
from ..support.terminal import say
from .recipe import Mirror, Source

# With this set, a recipe's `url` is tried only if it has no `debian` or `crate`.
PACKAGES_ONLY_VARIABLE = "KEYMOAT_PACKAGED_SOURCES"
# How long a server may be silent. The last one is given longer.
_SECONDS, _SECONDS_FOR_THE_LAST = 5, 60


def verify(tarball: Path, source: Source, shown_as: object) -> None:
    with tarball.open("rb") as file:
        found = hashlib.file_digest(file, "sha256").hexdigest()
    if found not in map(str.lower, source.checksums):
        expected = " or ".join(source.checksums)
        raise fail(f"bad checksum: its SHA-256 is {found}, not {expected}", shown_as)


def _from_url(url: str, tarball: Path, seconds: int) -> None:
    try:
        with urllib.request.urlopen(url, timeout=seconds) as response:
            tarball.write_bytes(response.read())
    except (OSError, ValueError, HTTPException) as error:
        raise fail(f"cannot download it: {error}", url) from None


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


def _fetch(mirror: Mirror, tarball: Path, seconds: int) -> None:
    if mirror.kind == "url":
        _from_url(mirror.name, tarball, seconds)
    elif mirror.kind == "debian":
        run_tool([layout.FETCH_DEBIAN, mirror.name, tarball, str(seconds)])
    else:
        _from_crate(mirror.name, tarball)


def download(source: Source, tarball: Path) -> None:
    """Leaves at `tarball` a file with a right checksum, or nothing."""
    mirrors = source.mirrors
    if os.environ.get(PACKAGES_ONLY_VARIABLE):
        mirrors = [each for each in mirrors if each.kind != "url"] or mirrors
    for number, mirror in enumerate(mirrors, 1):
        is_last = number == len(mirrors)
        try:
            with scratch(tarball.parent) as temporary:
                draft = temporary / "download"
                _fetch(mirror, draft, _SECONDS_FOR_THE_LAST if is_last else _SECONDS)
                verify(draft, source, mirror.name)
                draft.rename(tarball)
                return
        except KeymoatError as error:
            if is_last:
                raise
            say(str(error).replace("error: ", "note: ", 1))


def unpack(origin: Path, tree: Path) -> None:
    """Copies a tree, or unpacks a tarball without its top folder."""
    if origin.is_dir():
        shutil.copytree(origin, tree, symlinks=True)
    else:
        tree.mkdir()
        options = ["--strip-components=1", "--no-same-owner", "--force-local"]
        run_tool(["tar", "-xf", origin.absolute(), *options], tree)
