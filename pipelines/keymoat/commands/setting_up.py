"""The command line of `doctor` and `completion`."""

import click
from click.shell_completion import get_completion_class

from ..support import layout
from . import doctor
from .answers import Answer, answers


@click.command(name="doctor")
@answers
def doctor_command() -> Answer:
    """Check this machine, and say how to fix what is missing.

    \b
      keymoat doctor
    """
    findings = doctor.examine()
    places = {"manual": layout.MANUAL, "pkg_config_path": layout.NATIVE / "pkgconfig"}
    text = "\n".join([*map(str, findings), f"The manual is in {layout.MANUAL}"])
    is_broken = any(each.status == "error" for each in findings)
    return Answer(text, {"findings": findings, **places}, is_broken)


@click.command(name="completion")
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion_command(context: click.Context, shell: str) -> None:
    """Print the script that completes keymoat's words in a shell.

    \b
      eval "$(keymoat completion bash)"
    """
    if completion := get_completion_class(shell):
        keymoat = context.find_root().command
        click.echo(completion(keymoat, {}, "keymoat", "_KEYMOAT_COMPLETE").source())
