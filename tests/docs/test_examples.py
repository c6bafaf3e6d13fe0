"""examples/seal, built by the command at the top of each build system's file."""

import shutil

import pytest

from support.tools import KEYMOAT, PLAIN_CC, ROOT, on_path, run

VERIFY = [KEYMOAT, "verify", "--key-format=hex", "--key-size=16", "--stdin=../tags.toml"]


@pytest.mark.parametrize("file", ["make/Makefile", "autoconf/configure.ac", "cmake/CMakeLists.txt"])
def test_a_build_system_gives_a_hardened_program(file, tmp_path):
    outputs = []
    for compiler, status in (PLAIN_CC, 3), ("keymoat-cc", 0):
        path = shutil.copytree(ROOT / "examples" / "seal", tmp_path / compiler) / file
        command = path.read_text().splitlines()[0].removeprefix("# ")
        if compiler == PLAIN_CC:
            command = command.replace("keymoat-cc", PLAIN_CC).replace("--keymoat-tags=", "-L")
        run("sh", "-c", command, cwd=path.parent, env=on_path())
        done = run(*VERIFY, "--", "./seal", "{key}", cwd=path.parent, check=False)
        assert done.returncode == status, done.stdout + done.stderr
        (path.parent / "key").write_text("0123456789abcdef" * 2)
        outputs.append(run("sh", "-c", "echo text | ./seal key | od", cwd=path.parent).stdout)
    assert outputs[0] == outputs[1]
