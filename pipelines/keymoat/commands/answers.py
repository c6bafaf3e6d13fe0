"""How a subcommand answers: as text or as JSON, and with an exit status."""

import functools
import json
import sys
from collections.abc import Callable
from dataclasses import asdict, dataclass, is_dataclass
from pathlib import Path
from typing import Any

import click

from ..support.errors import FOUND, exit_status
from ..support.terminal import say, write

JSON_FORMAT = 1
PATH = click.Path(path_type=Path)


@dataclass(frozen=True)
class Answer:
    text: str
    data: dict[str, object]
    has_found: bool = False
    # If it has found nothing.
    status: int = 0


def _plain(value: Any) -> object:
    return asdict(value) if is_dataclass(value) and not isinstance(value, type) else str(value)


def _write_json(data: dict[str, object]) -> None:
    write(sys.stdout, json.dumps({"format": JSON_FORMAT, **data}, indent=2, default=_plain))


def is_answering_in_json() -> bool:
    return bool(click.get_current_context().params["as_json"])


def answers(action: Callable[..., Answer]) -> Callable[..., None]:
    """Gives a subcommand --json, and its way of ending."""

    @click.option("--json", "as_json", is_flag=True, help="Answer in JSON.")
    @functools.wraps(action)
    def command(*, as_json: bool, **arguments: object) -> None:
        def run() -> int:
            answer = action(**arguments)
            if as_json:
                _write_json(answer.data)
            elif answer.text:
                write(sys.stdout, answer.text)
            return FOUND if answer.has_found else answer.status

        def on_failure(message: str) -> None:
            say(message)
            if as_json:
                _write_json({"error": message})

        sys.exit(exit_status(run, on_failure))

    return command
