"""The manual's installations, each on a new Debian 13 in a chroot."""

import os
import shutil
import sys
from pathlib import Path

import pytest

from support.manual import WALKS
from support.tools import ROOT, run

pytestmark = [
    pytest.mark.slow,
    pytest.mark.xdist_group("debian"),
    pytest.mark.skipif(os.geteuid() != 0, reason="debootstrap and chroot need root"),
]

# What the chroot needs to reach this machine's sources of packages.
NETWORK = ["/etc/hosts", "/etc/resolv.conf", "/etc/ssl/certs/ca-certificates.crt", "/etc/pip.conf"]
ENTER = (
    'mount -t proc proc "$0/proc"; mount --rbind /dev "$0/dev"; exec chroot "$0" env -C /root "$@"'
)


@pytest.fixture(scope="module")
def debian(tmp_path_factory):
    """It has a wheel in ~/dist, and the last commit in ~/keymoat."""
    root = tmp_path_factory.mktemp("debian") / "root"
    run(ROOT / "tools/install-packages", "these", "debootstrap")
    listed = run("apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI)").stdout
    mirror = next(each for each in listed.split() if each.endswith("/debian/"))
    options = "--variant=minbase", "--include=ca-certificates,sudo"
    run("debootstrap", *options, "trixie", root, os.environ.get("DEBIAN_MIRROR", mirror))
    assert (root / "etc/debian_version").read_text().startswith("13.")
    for name in filter(os.path.exists, NETWORK):
        shutil.copy(name, root / name[1:])
    run("chroot", root, "apt-get", "update")
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", root / "root/dist", ROOT)
    run("git", "clone", "--no-hardlinks", ROOT, root / "root/keymoat")
    yield root
    shutil.rmtree(root)


@pytest.mark.parametrize(
    "walk",
    [each for each in WALKS if each.place == "a new Debian 13"],
    ids=lambda each: each.name,
)
def test_it_installs_and_hardens_ccrypt(debian, walk, tmp_path):
    root = tmp_path / "root"
    run("cp", "-a", debian, root)
    settings = os.environ | {"HOME": "/root", "PATH": "/usr/sbin:/usr/bin", "LC_ALL": "C.UTF-8"}
    for name in "LLVM", "TMPDIR", "CARGO_HOME", "KEYMOAT_CACHE":
        settings.pop(name, None)
    enter = "unshare", "--mount", "sh", "-ec", ENTER, root
    walk.check(root / "tmp", enter=enter, seen_as=Path("/tmp"), env=settings)
    assert (root / "root/out/ccrypt/hardened/bin/ccrypt").is_file()
    shutil.rmtree(root)
