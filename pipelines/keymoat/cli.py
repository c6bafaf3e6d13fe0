"""The `keymoat` command."""

import shlex
import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TypedDict, Unpack

import click

from . import __version__
from .analysis import Results
from .checks.commands import audit_command, run_command, scan_command, verify_command
from .engine import ANALYSES
from .errors import exit_status, fail
from .explain import explain
from .files import locked
from .loose_files import SUFFIXES, analyze_files
from .recipe import read_recipe
from .request import ENGINES, Request, library_name
from .spread import spread
from .tags import read_tags
from .target import Target

_PATH = click.Path(path_type=Path)
_Command = Callable[..., None]


def _analysis_options(command: _Command) -> _Command:
    for option in (
        click.option("--source", type=_PATH, help="A local tarball or tree for the recipe."),
        click.option("--out", type=_PATH, default="out", help="Where a recipe's folder goes."),
        click.option("--allow-unmodelled", is_flag=True, help="Only warn of code with no model."),
        click.option("--engine", type=click.Choice(ENGINES), default=ENGINES[0]),
        click.option("--rules", type=_PATH, multiple=True, help="A further rules file."),
        click.option("--tags", type=_PATH, multiple=True, help="A further tag file."),
    ):
        command = option(command)
    return command


class _Options(TypedDict):
    source: Path | None
    out: Path
    tags: tuple[Path, ...]
    rules: tuple[Path, ...]
    engine: str
    allow_unmodelled: bool


def _request(options: _Options) -> Request:
    tags = [tag for path in options["tags"] for tag in read_tags(path)]
    return Request(tags, list(options["rules"]), options["engine"], options["allow_unmodelled"])


def _target(
    name: str, options: _Options, directory: Path | None = None, analysis: str | None = None
) -> Target:
    recipe = read_recipe(name)
    recipe = replace(recipe, analysis=analysis or recipe.analysis)
    return Target(recipe, directory or options["out"] / recipe.name, options["source"])


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="keymoat")
def main() -> None:
    """Find the secrets of a C program, and put them behind a memory protection key."""


@main.command()
@click.argument("inputs", nargs=-1, required=True, metavar="TARGET | FILE...")
@click.option("-o", "--output", type=_PATH, help="The folder for the results.")
@click.option("--cflags", default="", help="Compiler flags for .c FILEs.")
@click.option(
    "--analysis", type=click.Choice(list(ANALYSES)), help="By default the recipe's, or whole."
)
@_analysis_options
def analyze(
    inputs: tuple[str, ...],
    output: Path | None,
    cflags: str,
    analysis: str | None,
    **options: Unpack[_Options],
) -> None:
    """Analyse a recipe's TARGET, or .c, .ll and .bc FILEs."""

    def run() -> None:
        request = _request(options)
        if len(inputs) == 1 and not inputs[0].endswith(SUFFIXES):
            target = _target(inputs[0], options, output, analysis)
            with locked(target.work):
                target.analyze(request)
            results = Results(target.directory)
        elif output is None:
            raise fail("name a folder for the results with -o")
        else:
            request = replace(request, analysis=analysis or request.analysis)
            results = analyze_files([*map(Path, inputs)], _split(cflags), request, output)
        click.echo(results.describe())

    sys.exit(exit_status(run))


def _split(flags: str) -> list[str]:
    try:
        return shlex.split(flags)
    except ValueError as error:
        raise fail(f"cannot read --cflags: {error}") from None


@main.command()
@click.argument("name", metavar="TARGET")
@click.option("--audit", is_flag=True, help="Make an audit build, for `keymoat audit`, instead.")
@click.option(
    "--grant", multiple=True, metavar="LIBRARY", help="Let a binary-only library touch secrets."
)
@_analysis_options
def harden(name: str, audit: bool, grant: tuple[str, ...], **options: Unpack[_Options]) -> None:
    """Build a recipe's TARGET plain and hardened, and check the result."""

    def run() -> None:
        request = replace(_request(options), audit=audit, grants=[*map(library_name, grant)])
        target = _target(name, options)
        with locked(target.work):
            target.harden(request)
        click.echo(Results(target.directory).describe())
        click.echo(f"the {request.flavour} build is in {target.directory / request.flavour}")

    sys.exit(exit_status(run))


@main.command(name="explain")
@click.argument("directory", type=_PATH)
@click.argument("subject", metavar="[FUNCTION:]NAME | FILE:LINE | DOMAIN")
def explain_command(directory: Path, subject: str) -> None:
    """Say why a buffer or a line is secret, or why it is public; or where a domain meets others."""
    sys.exit(exit_status(lambda: click.echo(explain(directory, subject))))


@main.command(name="spread")
@click.argument("directory", type=_PATH)
@click.option("--top", type=click.IntRange(1), default=20, help="How many flows to list.")
def spread_command(directory: Path, top: int) -> None:
    """Rank the flows through which most secrets spread."""
    sys.exit(exit_status(lambda: click.echo(spread(directory, top))))


for check in verify_command, audit_command, scan_command, run_command:
    main.add_command(check)

if __name__ == "__main__":
    main(prog_name="keymoat")
