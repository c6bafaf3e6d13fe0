"""The command line of `analyze` and `harden`."""

import shlex
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TypedDict, Unpack

import click
from click.shell_completion import CompletionItem

from ..analysis.budget import MEBIBYTES, SECONDS, Budget
from ..analysis.engine import CHOICES
from ..analysis.request import DEFAULT_MODE, ENGINES, MODES, Request, library_name
from ..driver.loose_files import SUFFIXES, analyze_files
from ..formats.results import Results
from ..formats.rule_files import of_library
from ..review import exposure
from ..support.errors import fail
from ..support.files import locked
from ..targets.recipe import read_recipe, stock_recipes
from ..targets.target import Target
from .answers import PATH, Answer, answers

_Command = Callable[..., None]


class _Options(TypedDict):
    source: Path | None
    out: Path
    tags: tuple[Path, ...]
    rules: tuple[Path, ...]
    library: tuple[str, ...]
    engine: str
    protect: str
    allow_unmodelled: bool
    time_limit: int
    memory_limit: int


def _limit(
    name: str, unit: str, allowed: range, default: int, text: str
) -> Callable[..., _Command]:
    kind = click.IntRange(allowed[0], allowed[-1])
    return click.option(name, type=kind, metavar=unit, default=default, help=text)


def _analysis_options(command: _Command) -> _Command:
    options = [
        click.option("--tags", type=PATH, multiple=True, help="A further tag file."),
        click.option("--rules", type=PATH, multiple=True, help="A further rules file."),
        click.option("--library", metavar="NAME", multiple=True, help="Add a library's rules."),
        click.option("--allow-unmodelled", is_flag=True, help="Only warn of code with no model."),
        click.option(
            "--protect",
            type=click.Choice(MODES),
            default=DEFAULT_MODE,
            help="How secrets are protected.",
        ),
        click.option("--source", type=PATH, help="A local tarball or tree for the recipe."),
        click.option("--out", type=PATH, default="out", help="Where a recipe's folder goes."),
        click.option(
            "--engine", type=click.Choice(ENGINES), default=ENGINES[0], help="The Datalog engine."
        ),
        _limit("--time-limit", "SECONDS", SECONDS, Budget.seconds, "An hour by default."),
        _limit("--memory-limit", "MIB", MEBIBYTES, Budget.mebibytes, "By default 3/4 of all."),
    ]
    for option in reversed(options):
        command = option(command)
    return command


def _complete_target(_context: object, _parameter: object, start: str) -> list[CompletionItem]:
    names = [CompletionItem(name) for name in stock_recipes() if name.startswith(start)]
    return names or [CompletionItem(start, type="file")]


def _request(options: _Options) -> Request:
    request = Request(
        rules=[
            *(path for name in options["library"] for path in of_library(name)),
            *options["rules"],
        ],
        engine=options["engine"],
        protect=options["protect"],
        allow_unmodelled=options["allow_unmodelled"],
        budget=Budget(options["time_limit"], options["memory_limit"]),
    )
    for path in options["tags"]:
        request.add_tag_file(path)
    return request


def _target(
    name: str, options: _Options, directory: Path | None = None, analysis: str | None = None
) -> Target:
    recipe = read_recipe(name, options["protect"])
    recipe = replace(recipe, analysis=analysis or recipe.analysis)
    return Target(recipe, directory or options["out"] / recipe.name, options["source"])


def _split(flags: str) -> list[str]:
    try:
        return shlex.split(flags)
    except ValueError as error:
        raise fail(f"cannot read --cflags: {error}") from None


def _describe(results: Results) -> str:
    folder = results.directory
    name = folder.parent.name if folder.name in MODES else folder.name
    return "\n".join([results.describe(), *exposure.verdict(results, name)])


def _about(results: Results) -> dict[str, object]:
    return {"results": results.directory, "summary": results.summary}


@click.command()
@click.argument(
    "inputs", nargs=-1, required=True, metavar="TARGET | FILE...", shell_complete=_complete_target
)
@click.option("-o", "--output", type=PATH, help="The folder for the results.")
@click.option("--cflags", default="", help="Compiler flags for .c FILEs.")
@click.option(
    "--analysis", type=click.Choice(CHOICES), help="By default the recipe's, or what fits."
)
@_analysis_options
@answers
def analyze(
    inputs: tuple[str, ...],
    output: Path | None,
    cflags: str,
    analysis: str | None,
    **options: Unpack[_Options],
) -> Answer:
    """Analyse a recipe's TARGET, or .c, .ll and .bc FILEs.

    \b
      keymoat analyze openssl
      keymoat analyze main.c cipher.c --tags tags.toml -o results
    """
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
    return Answer(_describe(results), _about(results))


@click.command()
@click.argument("name", metavar="TARGET", shell_complete=_complete_target)
@click.option("--audit", is_flag=True, help="Make an audit build, for `keymoat audit`, instead.")
@click.option("--seal", is_flag=True, help="Make it seal its secrets unless KEYMOAT_SEAL=0.")
@click.option(
    "--grant", multiple=True, metavar="LIBRARY", help="Let a binary-only library touch secrets."
)
@click.option(
    "--allow-threads-without-keys",
    "allow_threads",
    is_flag=True,
    help="Let it run threads on the mprotect fallback, where each can read secrets.",
)
@_analysis_options
@answers
def harden(
    name: str,
    audit: bool,
    seal: bool,
    grant: tuple[str, ...],
    allow_threads: bool,
    **options: Unpack[_Options],
) -> Answer:
    """Build a recipe's TARGET plain and hardened, and check it.

    \b
      keymoat harden ccrypt
      keymoat harden mine.toml --source ~/src/mine
    """
    request = replace(
        _request(options),
        audit=audit,
        seal=seal,
        grants=[*map(library_name, grant)],
        allow_threads_without_keys=allow_threads,
    )
    target = _target(name, options)
    with locked(target.work):
        target.harden(request)
    results, prefix = Results(target.directory), target.prefix_of(request.flavour)
    prefix = prefix if options["out"].is_absolute() else prefix.relative_to(Path.cwd())
    text = f"{_describe(results)}\nthe {request.flavour} build is in {prefix}"
    return Answer(text, _about(results) | {"prefix": prefix})
