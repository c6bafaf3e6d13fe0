"""Names for source files that say nothing of the machine that built them."""

import re
from collections.abc import Collection
from pathlib import PurePosixPath

_START = r"""(?<![^\s'"(=])"""
_FOLDERS = re.compile(_START + r"/(?:[^\s/:]+/)+")


def short_names(paths: Collection[str], folders: Collection[str]) -> dict[str, str]:
    """An absolute path counts from one of the compiler's `folders`, or keeps its last parts."""
    names = {path: path for path in paths if not path.startswith("/")}
    taken, roots = set(names), set(map(PurePosixPath, folders)) - {PurePosixPath("/")}
    for path in sorted(set(paths) - taken):
        whole = PurePosixPath(path)
        depths = (at for at, folder in enumerate(whole.parents, 1) if folder in roots)
        least = next(depths, 1)
        endings = ("/".join(whole.parts[-size:]) for size in range(least, len(whole.parts)))
        names[path] = next((each for each in endings if each not in taken), f"…{path}")
        taken.add(names[path])
    return names


def without_folders(text: str, names: dict[str, str]) -> str:
    for path in sorted((each for each in names if each != names[each]), key=len, reverse=True):
        text = names[path].join(re.split(_START + re.escape(path), text))
    return _FOLDERS.sub("", text)
