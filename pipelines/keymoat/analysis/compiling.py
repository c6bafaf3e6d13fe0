"""Compiles a translated program: each stage apart and in parallel, unless it is in the cache."""

import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from ..support import layout
from ..support.errors import fail, run_tool
from ..support.files import digest, locked, scratch
from ..support.progress import Progress
from ..support.terminal import count_of, say

# Set this while you edit datalog/. A stage then compiles several times faster, and runs slower.
QUICK_VARIABLE = "KEYMOAT_QUICK_RULES"
_LIBRARIES = ("ascent", "keymoat_engine")


def _names_of(program: Path, *, is_quick: bool) -> list[str]:
    """Those of the engines that would serve, best first. Facts are no part of any of them."""
    crate = layout.ENGINE_CRATE
    sources = crate / "Cargo.lock", crate / "Cargo.toml", *sorted(crate.glob("src/*.rs"))
    name = digest(program, digest(*sources))
    return [name, f"{name}-quick"] if is_quick else [name]


def _find(names: list[str]) -> Path | None:
    folders = layout.STOCK_ENGINES, layout.cache() / "engines"
    return next(filter(Path.exists, (each / name for name in names for each in folders)), None)


def is_compiled(program: Path) -> bool:
    return _find(_names_of(program, is_quick=False)) is not None


class _Compiler:
    """`rustc`, with the libraries that cargo has built. cargo would take one crate at a time."""

    def __init__(self, drafts: Path) -> None:
        self._drafts = drafts
        self._stages = layout.cache() / "stages"
        self._stages.mkdir(exist_ok=True)
        build = ["cargo", "build", "--quiet", "--locked", "--release", "--features=solve", "--lib"]
        build += [f"--target-dir={layout.cache() / 'cargo'}"]
        with (drafts / "artifacts").open("w+", encoding="utf-8") as log:
            build.append("--message-format=json-render-diagnostics")
            run_tool(build, layout.ENGINE_CRATE, stdout=log.fileno())
            log.seek(0)
            built = [each for each in map(json.loads, log) if each["reason"] == "compiler-artifact"]
        files = {each["target"]["name"]: Path(each["filenames"][0]) for each in built}
        self._flags = [f"--extern={name}={files[name]}" for name in _LIBRARIES]
        self._flags += [f"-Ldependency={files['ascent'].parent}", f"-Ldependency={self._stages}"]
        self._key = digest(*(files[name] for name in _LIBRARIES))

    def _run(self, source: Path, output: Path, *flags: str) -> None:
        draft = self._drafts / output.name
        command = ["rustc", "--edition=2024", "--cap-lints=allow", "-Cpanic=abort", *self._flags]
        run_tool([*command, *flags, source, "-o", draft], layout.ENGINE_CRATE)
        draft.rename(output)

    def library_of(self, stage: Path, level: int) -> Path:
        """An optimised one serves for any level."""
        name = digest(stage, self._key)[:24]
        best, wanted = (self._stages / f"libs{name}_{each}.rlib" for each in (2, level))
        return best if best.exists() else wanted

    def compile_stage(self, stage: Path, level: int) -> None:
        library = self.library_of(stage, level)
        name = library.stem.removeprefix("lib")
        self._run(
            stage, library, "--crate-type=rlib", f"--crate-name={name}", f"-Copt-level={level}"
        )

    def link(self, program: Path, level: int, engine: Path) -> None:
        stages = program.glob("stage*.rs")
        flags = (f"--extern={each.stem}={self.library_of(each, level)}" for each in stages)
        self._run(program / "main.rs", engine, "-Cstrip=debuginfo", *flags)


def compiled(program: Path, *, is_stock: bool) -> Path:
    """Rules of a user's are not worth optimising."""
    is_quick = is_stock and bool(os.environ.get(QUICK_VARIABLE))
    names = _names_of(program, is_quick=is_quick)
    if found := _find(names):
        return found
    if not shutil.which("cargo"):
        advice = "install Rust (`keymoat doctor` says how), state facts only, or use Soufflé"
        raise fail(f"these rules must be compiled, and there is no 'cargo' on PATH\n  {advice}")
    engine = layout.cache() / "engines" / names[-1]
    level = 2 if is_stock and not is_quick else 0
    with locked(engine.parent), scratch(engine.parent) as drafts:
        if engine.exists():
            return engine
        compiler = _Compiler(drafts)
        stages = sorted(program.glob("stage*.rs"), key=lambda path: -path.stat().st_size)
        missing = [each for each in stages if not compiler.library_of(each, level).exists()]
        what = f"{count_of(len(missing), 'stage')} of the analysis" if is_stock else "your rules"
        say(f"keymoat: compiling {what}")
        pool = ThreadPoolExecutor(len(os.sched_getaffinity(0)))
        try:
            with Progress() as progress:
                done = pool.map(lambda stage: compiler.compile_stage(stage, level), missing)
                for number, _ in enumerate(done, 1):
                    progress.show(f"{number} of {count_of(len(missing), 'stage')}")
        finally:
            pool.shutdown(cancel_futures=True)
        compiler.link(program, level, engine)
    return engine
