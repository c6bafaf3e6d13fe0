"""The commands that the manual shows, and a way to run them.

A comment `<!-- run in: PLACE -->` starts a walk. The `console` blocks from there to the next such
comment run in one shell. In what a command is shown to print, `...` stands for any text.
"""

import re
from dataclasses import dataclass

from .tools import ROOT, run

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
_FAILURE = re.compile("error:|FAILED|blocked")


def blocks(text, kind):
    return re.findall(rf"^```{kind}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


@dataclass
class Walk:
    name: str
    place: str
    steps: list[tuple[str, str]]

    def check(self, folder, *, enter=(), seen_as=None, **options):
        """`folder` takes the outputs. `enter` starts the shell where that is `seen_as`."""
        at = seen_as or folder
        lines = [
            f"{{ {command}\n}} >'{at}/{number}.said' 2>&1; echo $? >'{at}/{number}.status'"
            for number, (command, _) in enumerate(self.steps)
        ]
        script = "\n".join(["exec </dev/null", *lines, "kill $(jobs -p) 2>&-; wait"])
        run(*enter, "bash", "-c", script, timeout=3 * 3600, **options)
        for number, (command, shown) in enumerate(self.steps):
            said = (folder / f"{number}.said").read_text(errors="replace")
            has_failed = (folder / f"{number}.status").read_text() != "0\n"
            story = f"$ {command}\n{said[-4000:]}"
            assert has_failed == bool(_FAILURE.search(shown)), story
            pattern = ".*".join(map(re.escape, shown.split("...")))
            assert not shown or re.fullmatch(pattern, said, re.DOTALL), story


def walks(page):
    before, *parts = re.split(r"<!-- run in: (.*) -->\n", page.read_text())
    assert not blocks(before, "console"), f"{page.name} does not say where its commands run"
    for number, (place, text) in enumerate(zip(parts[::2], parts[1::2], strict=True), 1):
        steps = re.findall(r"^\$ (.*)\n((?:(?!\$).*\n)*)", "".join(blocks(text, "console")), re.M)
        assert steps
        yield Walk(f"{page.stem}-{number}", place, steps)


WALKS = [each for page in PAGES for each in walks(page)]
