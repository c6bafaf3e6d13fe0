"""Gets a target's source: a download, a local tarball or a local tree."""

import hashlib
import shutil
import urllib.request
from pathlib import Path

from . import layout
from .errors import fail, run_tool
from .files import scratch
from .recipe import Source

_TIMEOUT_SECONDS = 60


def verify(tarball: Path, source: Source, shown_as: object) -> None:
    with tarball.open("rb") as file:
        found = hashlib.file_digest(file, "sha256").hexdigest()
    if found != source.sha256.lower():
        raise fail(f"bad checksum: its SHA-256 is {found}, not {source.sha256}", shown_as)


def download(source: Source, tarball: Path) -> None:
    """Leaves at `tarball` a file with the right checksum, or nothing."""
    with scratch(tarball.parent) as temporary:
        draft = temporary / "download"
        if source.debian:
            run_tool([layout.FETCH_DEBIAN, source.debian, draft])
        else:
            try:
                with urllib.request.urlopen(source.url, timeout=_TIMEOUT_SECONDS) as response:
                    draft.write_bytes(response.read())
            except (OSError, ValueError) as error:
                raise fail(f"cannot download it: {error}", source.url) from None
        verify(draft, source, source.debian or source.url)
        draft.rename(tarball)


def unpack(origin: Path, tree: Path) -> None:
    """Copies a tree, or unpacks a tarball without its top folder."""
    if origin.is_dir():
        shutil.copytree(origin, tree, symlinks=True)
    else:
        tree.mkdir()
        options = ["--strip-components=1", "--no-same-owner", "--force-local"]
        run_tool(["tar", "-xf", origin.absolute(), *options], tree)
