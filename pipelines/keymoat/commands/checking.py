"""The command line of `verify`, `audit`, `scan` and `run`."""

import os
import sys
from dataclasses import asdict
from itertools import count
from pathlib import Path
from typing import TypedDict, Unpack

import click

from ..checks import allow_list, verify
from ..checks.audit import run_audit
from ..checks.findings import Findings
from ..checks.memory_images import verify_image
from ..checks.own_stops import BUDGET
from ..checks.points import parse_point
from ..checks.runs import Command
from ..checks.scan import libraries_of, strays_in
from ..checks.secrets import read_secrets
from ..support import layout
from ..support.errors import exit_status, fail
from ..support.files import write_whole
from ..support.terminal import count_of, say
from ..tracing.images import Image
from ..tracing.tracer import restore_signals
from .answers import PATH, Answer, answers, is_answering_in_json

# The options after a command's name are that command's.
_TAKES_A_COMMAND = {"allow_interspersed_args": False}


class _VerifyOptions(TypedDict):
    at: tuple[str, ...]
    budget: int
    client: str | None
    key_format: str
    key_size: int
    key: tuple[Path, ...]
    stdin: Path
    output: tuple[Path, ...]
    program: str | None
    secret: tuple[Path, ...]
    pid: int | None
    protected: bool
    image: Path | None
    stores: str | None
    allow: tuple[Path, ...]
    draft_allow: Path | None
    full: bool
    timeout: float


def _find_leaks(words: tuple[str, ...], options: _VerifyOptions) -> Findings:
    secrets = [secret for path in options["secret"] for secret in read_secrets(path)]
    pid, image = options["pid"], options["image"]
    runs_command = words or options["at"] or options["key"] or options["client"]
    if options["protected"] and not pid:
        raise fail("--protected goes with --pid")
    if image:
        if runs_command or pid or not secrets:
            raise fail("--image searches a file: it takes --secret, and no command, --pid or --key")
        return verify_image(image, secrets)
    if pid:
        if runs_command or not secrets:
            raise fail(
                "--pid searches a running process: it takes --secret, and no command, --at or --key"
            )
        return verify.verify_process(pid, secrets, protected=options["protected"])
    return verify.verify_command(*_command_and_keys(words, options), secrets)


def _find_telling_stores(words: tuple[str, ...], function: str, options: _VerifyOptions) -> Answer:
    from ..checks.telling_stores import verify_stores  # noqa: PLC0415 (its decoder is slow to load)

    if any(options[name] for name in ("at", "secret", "pid", "allow", "draft_allow")):
        raise fail("--stores compares runs: it takes no --at, --secret, --pid or allow-list")
    if options["image"] or options["protected"]:
        raise fail("--stores compares runs: it takes no --image or --protected")
    verdict = verify_stores(*_command_and_keys(words, options), function)
    places = [{"place": where, "stores": total} for where, total in verdict.lines.most_common()]
    data = {"findings": places, "notes": verdict.notes, "scope": verdict.scope}
    return Answer(verdict.report(in_full=options["full"]), {**data}, bool(places))


def _command_and_keys(
    words: tuple[str, ...], options: _VerifyOptions
) -> tuple[Command, list[verify.Key]]:
    if not words:
        raise fail("name a command after --, or a process with --pid")
    texts = *words, str(options["stdin"]), options["client"] or ""
    takes_key = any(verify.PLACEHOLDER in text for text in texts)
    if not takes_key and (options["key"] or not options["secret"]):
        raise fail(
            "write {key} where the command takes its key file, or name a --secret to search for"
        )
    keys = verify.read_keys(options["key"]) if options["key"] else []
    if takes_key and not keys:
        keys = verify.throwaway_keys(options["key_format"], options["key_size"])
    points = [parse_point(text) for text in dict.fromkeys(options["at"])]
    command = Command(
        words,
        options["stdin"],
        points,
        options["budget"],
        options["client"],
        options["program"],
        options["output"],
        options["timeout"],
        os.urandom(32),
    )
    return command, keys


@click.command(name="verify", context_settings=_TAKES_A_COMMAND)
@click.argument("words", nargs=-1, metavar="[-- COMMAND...]")
@click.option(
    "--at",
    multiple=True,
    metavar="POINT",
    help="Stop only here: exit, function:NAME, return:NAME or syscall:NAME. "
    ":N after it picks the Nth time. By default it stops after gates and at system calls.",
)
@click.option(
    "--budget",
    type=click.IntRange(1, 1 << 20),
    default=BUDGET,
    metavar="STOPS",
    help=f"The most stops that it chooses; {BUDGET} by default.",
)
@click.option("--client", metavar="SCRIPT", help="COMMAND is a server, which this script drives.")
@click.option(
    "--key-format",
    type=click.Choice(verify.KEY_FORMATS),
    default="raw",
    help="The form of the throw-away keys.",
)
@click.option(
    "--key-size",
    type=click.IntRange(1, 4096),
    default=32,
    help="Their size in bytes; 32 by default.",
)
@click.option("--key", type=PATH, multiple=True, help="Key files to use instead; at least two.")
@click.option("--stdin", type=PATH, default=os.devnull, help="The command's input, or {key}.")
@click.option(
    "--output",
    type=PATH,
    multiple=True,
    help="A file that the command writes. It is public, as stdout is.",
)
@click.option("--program", metavar="NAME", help="Stop only the processes of this executable.")
@click.option("--secret", type=PATH, multiple=True, help="Search for this: raw, hex or a PEM key.")
@click.option(
    "--pid", type=click.IntRange(1, 1 << 22), metavar="PID", help="Search this running process."
)
@click.option(
    "--protected",
    is_flag=True,
    help="With --pid: search all that the kernel will show, protected pages too.",
)
@click.option("--image", type=PATH, metavar="FILE", help="Search this RAM image or core file.")
@click.option(
    "--stores", metavar="FUNCTION", help="Look for telling stores in its first call, instead."
)
@click.option("--allow", type=PATH, multiple=True, help="A reviewed allow-list.")
@click.option("--draft-allow", type=PATH, help="Write the leaks to a new allow-list, for review.")
@click.option("--full", is_flag=True, help="List every range of bytes, and every stop.")
@click.option(
    "--timeout",
    type=click.IntRange(1, 1 << 20),
    default=120,
    metavar="SECONDS",
    help="For each run; 120 by default.",
)
@answers
def verify_command(words: tuple[str, ...], **options: Unpack[_VerifyOptions]) -> Answer:
    """Find readable bytes that depend on the key.

    COMMAND runs under several keys; {key} in it stands for the key file.

    \b
      keymoat verify -- ./seal {key} letter.txt
      keymoat verify --at return:decrypt --key-format hex -- ./tool -k {key}
      keymoat verify --client './login {key}' -- ./server
      keymoat verify --pid 1234 --secret server.key
      keymoat verify --image ram.raw --secret server.key
      keymoat verify --stores sign -- ./tool {key}
    """
    if function := options["stores"]:
        return _find_telling_stores(words, function, options)
    allowed = [entry for path in options["allow"] for entry in allow_list.read_allow_list(path)]
    draft = options["draft_allow"]
    if draft and draft.exists():
        raise fail("this file exists, and a draft would replace it", draft)
    findings = _find_leaks(words, options)
    leaks = findings.leaks(allowed)
    if draft and leaks:
        write_whole(draft, allow_list.draft((each.place, each.size) for each in leaks))
    places = [
        {"place": each.place, "bytes": each.size, "stops": [*each.stops], "is_leak": each in leaks}
        for each in findings.all()
    ]
    data = {"findings": places, "notes": findings.notes, "scope": findings.scope}
    return Answer(findings.report(allowed, in_full=options["full"]), {**data}, bool(leaks))


def _unused_name() -> Path:
    """An earlier proposal may have been accepted where it lies."""
    names = (Path(f"proposed{f'-{number}' if number > 1 else ''}.dl") for number in count(1))
    return next(name for name in names if not name.exists())


@click.command(name="audit", context_settings=_TAKES_A_COMMAND)
@click.argument("words", nargs=-1, required=True, metavar="-- COMMAND...")
@click.option("-o", "--output", type=PATH, help="A new file for the rules; proposed.dl by default.")
@answers
def audit_command(words: tuple[str, ...], output: Path | None) -> Answer:
    """Run an audit build, and propose rules for what it logs.

    With --json, what COMMAND prints goes to stderr.

    \b
      keymoat audit -- ./seal key letter.txt
    """
    if output and (output.exists() or not output.absolute().parent.is_dir()):
        raise fail("name a new file, in a folder that exists", output)
    log, status = run_audit(words, {1: 2} if is_answering_in_json() else {})
    total = count_of(log.accesses.total(), "blocked access", "blocked accesses")
    ending = f"; the command ended with status {status}" if status else ""
    found = f"{total} in {count_of(len(log.accesses), 'place')}{ending}"
    say(f"keymoat: {found if log.accesses else 'the audit logged nothing'}")
    path = None
    if proposal := log.proposal():
        path = output or _unused_name()
        write_whole(path, proposal)
        say(f"keymoat: review {path}, then link with --keymoat-rules={path}")
    if not all(access.rule for access in log.accesses):
        say("keymoat: no rule fits code that hardened code did not call; see --keymoat-grant")
    accesses = [asdict(a) | {"times": times, "rule": a.rule} for a, times in log.accesses.items()]
    data = {"accesses": accesses, "proposal": path, "status": status}
    return Answer("", {**data}, bool(accesses), status)


@click.command(name="scan")
@click.argument("binary", type=PATH)
@click.option("--strict", is_flag=True, help="Fail for those in its libraries too; glibc has some.")
@answers
def scan_command(binary: Path, strict: bool) -> Answer:
    """Find stray WRPKRU and XRSTOR in BINARY and its libraries.

    \b
      keymoat scan ./seal
    """
    image = Image(binary)
    own = [(binary, each) for each in strays_in(image)]
    libraries = libraries_of(image)
    others = [(path, each) for path in libraries for each in strays_in(Image(path))]
    lines = [f"{path}: {s.instruction} at {s.address:#x}, {s.where}" for path, s in own + others]
    theirs = f"{len(others)} in its {count_of(len(libraries), 'library', 'libraries')}"
    lines.append(f"outside the gates: {len(own)} in {binary}, and {theirs}")
    data = [{"file": path, **asdict(each)} for path, each in own + others]
    return Answer("\n".join(lines), {"findings": data}, bool(own or (strict and others)))


@click.command(name="run", context_settings=_TAKES_A_COMMAND)
@click.argument("words", nargs=-1, required=True, metavar="-- COMMAND...")
def run_command(words: tuple[str, ...]) -> None:
    """Run a program with the runtime preloaded.

    \b
      keymoat run -- ./host plugin.so
    """

    def run() -> None:
        # LD_PRELOAD cannot hold a path with a space in it.
        runtime, environment = layout.RUNTIME_LIBRARY, dict(os.environ)
        search = [environment.get("LD_LIBRARY_PATH"), str(runtime.parent)]
        environment["LD_LIBRARY_PATH"] = ":".join(filter(None, search))
        environment["LD_PRELOAD"] = " ".join(
            filter(None, [runtime.name, environment.get("LD_PRELOAD")])
        )
        restore_signals()
        try:
            os.execvpe(words[0], words, environment)
        except OSError as error:
            raise fail(str(error.strerror), words[0]) from None

    sys.exit(exit_status(run))
