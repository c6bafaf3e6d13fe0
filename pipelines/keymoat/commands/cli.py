"""The `keymoat` command."""

import click

from .. import __version__
from . import building, checking, reviewing, setting_up


@click.group(
    commands=[
        setting_up.doctor_command,
        setting_up.completion_command,
        building.analyze,
        building.harden,
        reviewing.explain_command,
        reviewing.spread_command,
        reviewing.report_command,
        reviewing.diff_command,
        checking.verify_command,
        checking.audit_command,
        checking.scan_command,
        checking.run_command,
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog="Exit status: 0 done, 1 failed, 2 wrong usage, 3 a check found something.",
)
@click.version_option(__version__, prog_name="keymoat")
def main() -> None:
    """Find the secrets of a C program, and put them behind a memory protection key.

    \b
      keymoat doctor                     is this machine ready?
      keymoat harden ccrypt              follow a stock recipe, into out/ccrypt/
      make CC=keymoat-cc                 harden a program of your own
      keymoat verify -- ./seal {key}     does any readable byte depend on the key?
      keymoat report seal.keymoat        write a page for its reviewer
    """


if __name__ == "__main__":
    main(prog_name="keymoat")
