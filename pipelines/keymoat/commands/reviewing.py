"""The command line of `explain`, `spread`, `report` and `diff`."""

from dataclasses import asdict
from pathlib import Path

import click

from ..formats.results import complete_results
from ..review import diff, spread
from ..review.explain import explain
from ..review.report import write_report
from ..review.trails import Trails
from .answers import PATH, Answer, answers


@click.command(name="explain")
@click.argument("directory", type=PATH, metavar="DIR")
@click.argument("subject", metavar="[FUNCTION:]NAME | FILE:LINE | DOMAIN")
@answers
def explain_command(directory: Path, subject: str) -> Answer:
    """Say why something is secret or public, or where domains meet.

    \b
      keymoat explain seal.keymoat round_keys
      keymoat explain out/ccrypt ccryptlib.c:175
      keymoat explain out/openssl private_key
    """
    with complete_results(directory) as results:
        found = explain(results, subject)
    return Answer("\n".join(map(str, found)), {"answers": found})


@click.command(name="spread")
@click.argument("directory", type=PATH, metavar="DIR")
@click.option("--top", type=click.IntRange(1), default=20, help="How many flows to list.")
@answers
def spread_command(directory: Path, top: int) -> Answer:
    """Rank the flows of secrets, with the tag that would cut each.

    \b
      keymoat spread out/openssl --top 5
    """
    with complete_results(directory) as results:
        trails = Trails(results.derived)
        flows, cuts = spread.rank(trails)[:top], spread.Cuts(results, trails)
    tags = [cuts.tag_for(flow.end) for flow in flows]
    data = [flow._asdict() | {"publictag": tag} for flow, tag in zip(flows, tags, strict=True)]
    return Answer(spread.describe(flows, tags), {"flows": data})


@click.command(name="report")
@click.argument("directory", type=PATH, metavar="DIR")
@click.option("-o", "--output", type=PATH, help="By default DIR/report.html.")
@answers
def report_command(directory: Path, output: Path | None) -> Answer:
    """Write one page of HTML for a security review.

    \b
      keymoat report seal.keymoat
      keymoat report out/openssl -o openssl.html
    """
    with complete_results(directory) as results:
        path = write_report(results, output)
    return Answer(f"the report is {path}", {"report": path})


@click.command(name="diff")
@click.argument("old", type=PATH)
@click.argument("new", type=PATH)
@answers
def diff_command(old: Path, new: Path) -> Answer:
    """Fail if NEW results protect less, or expose more, than OLD.

    \b
      keymoat diff reviewed/ seal.keymoat
    """
    with complete_results(old) as before, complete_results(new) as after:
        changes = diff.compare(before, after)
    data = [asdict(change) | {"is_worse": change.is_worse} for change in changes]
    is_worse = any(change.is_worse for change in changes)
    return Answer(diff.describe(changes), {"changes": data}, is_worse)
