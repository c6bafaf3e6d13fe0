"""tools/install-packages, with stand-ins for the programs that would change the machine."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from support.tools import ROOT, on_path, refusal, run

INSTALL = [ROOT / "tools" / "install-packages", "these"]
# Like the real one, this apt-get refuses to run beside another.
APT_GET = """
cd "$(dirname "$0")"
mkdir lock || exit 100
echo "$*" >>calls
sleep 0.2
rmdir lock
"""
STAND_INS = {
    "apt-get": APT_GET,
    "dpkg-query": "case $* in *present) echo installed ;; *) exit 1 ;; esac",
    "id": 'echo "${USER_ID:-0}"',
    "sudo": "exit 1",
}


@pytest.fixture
def stand_ins(tmp_path):
    for name, script in STAND_INS.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    return tmp_path


def installed(folder):
    calls = (folder / "calls").read_text().splitlines()
    return sorted(call.partition("recommends ")[2] for call in calls if "install" in call)


def test_builds_that_run_at_once_take_turns_to_install(stand_ins):
    names = ["one", "three", "two"]
    with ThreadPoolExecutor(len(names)) as pool:
        list(pool.map(lambda name: run(*INSTALL, name, "present", env=on_path(stand_ins)), names))
    assert installed(stand_ins) == names


def test_without_the_rights_the_command_is_printed(stand_ins):
    said = refusal(*INSTALL, "one", "present", env=on_path(stand_ins, USER_ID="1000"))
    assert said.startswith("Packages are missing. Install them with: sudo sh -c 'apt-get ")
    assert said.endswith("--no-install-recommends one'")
    assert not (stand_ins / "calls").exists()


@pytest.mark.parametrize("name", ["--purge", "one;two", "$(id)"])
def test_only_the_name_of_a_package_reaches_apt(stand_ins, name):
    assert "not names of packages" in refusal(*INSTALL, name, env=on_path(stand_ins))
    assert not (stand_ins / "calls").exists()
