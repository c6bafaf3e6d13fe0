"""A recipe's source, from the first of its places that has it."""

import hashlib
import socket

import pytest

from keymoat.support.errors import KeymoatError
from keymoat.targets import sources
from keymoat.targets.recipe import read_recipe, stock_recipes

BUILD = '[build]\ncommands = "true"\nlinks = "a"\ninstall = "true"\n'
CONTENT = b"the tarball"


@pytest.fixture
def fetch(tmp_path, monkeypatch):
    """Downloads by the lines of a [source], in which `@` stands for a folder's URL."""
    (tmp_path / "right").write_bytes(CONTENT)
    (tmp_path / "wrong").write_bytes(b"another")
    monkeypatch.setenv("DEBIAN_MIRROR", f"copy://{tmp_path}")
    monkeypatch.delenv(sources.PACKAGES_ONLY_VARIABLE)

    def fetch(lines):
        source = f'[source]\n{lines}\nsha256 = "{hashlib.sha256(CONTENT).hexdigest()}"\n'
        (tmp_path / "r.toml").write_text(source.replace("@", tmp_path.as_uri()) + BUILD)
        sources.download(read_recipe(str(tmp_path / "r.toml")).source, tmp_path / "got")
        return (tmp_path / "got").read_bytes()

    return fetch


@pytest.mark.parametrize(
    ("lines", "notes"),
    [
        ('url = ["@/right", "@/gone"]', []),
        ('url = ["@/gone", "@/wrong", "@/right"]', ["cannot download it", "bad checksum"]),
        ('url = "@/gone"\ndebian = ["gone", "right"]', ["cannot download it", "none of apt's"]),
        ('debian = "wrong"\nurl = "@/right"', ["bad checksum"]),
    ],
)
def test_places_are_tried_in_the_order_written(fetch, lines, notes, capfd):
    assert fetch(lines) == CONTENT
    said = capfd.readouterr().err.splitlines()
    assert len(said) == len(notes)
    assert all(f"note: {note}" in line for note, line in zip(notes, said, strict=True))


def test_a_recipe_may_take_either_of_two_releases(tmp_path):
    checksums = [hashlib.sha256(each).hexdigest() for each in (b"the next release", CONTENT)]
    (tmp_path / "r.toml").write_text(f'[source]\nurl = "unused"\nsha256 = {checksums}\n{BUILD}')
    source, tarball = read_recipe(str(tmp_path / "r.toml")).source, tmp_path / "tarball"
    tarball.write_bytes(CONTENT)
    sources.verify(tarball, source, tarball)
    tarball.write_bytes(b"another")
    with pytest.raises(KeymoatError, match=f"not {checksums[0]} or {checksums[1]}"):
        sources.verify(tarball, source, tarball)


def test_a_silent_server_is_given_up(fetch, monkeypatch, capfd):
    monkeypatch.setattr(sources, "_SECONDS", 1)
    with socket.create_server(("127.0.0.1", 0)) as server:
        assert fetch(f'url = ["http://127.0.0.1:{server.getsockname()[1]}/", "@/right"]') == CONTENT
    assert "timed out" in capfd.readouterr().err


@pytest.mark.parametrize(
    ("lines", "cause"),
    [('url = ["@/gone", "@/wrong"]', "bad checksum"), ("url = []", "needs at least one of")],
)
def test_with_no_good_place_nothing_is_left(fetch, lines, cause, tmp_path):
    with pytest.raises(KeymoatError, match=cause):
        fetch(lines)
    assert {path.name for path in tmp_path.iterdir()} == {"right", "wrong", "r.toml"}


def test_a_builder_can_keep_to_its_own_mirrors(fetch, monkeypatch, capfd):
    monkeypatch.setenv(sources.PACKAGES_ONLY_VARIABLE, "1")
    assert fetch('url = "@/wrong"\ndebian = "right"') == fetch('url = "@/right"') == CONTENT
    assert capfd.readouterr().err == ""


def test_a_stock_recipe_asks_upstream_first():
    kinds = [[each.kind for each in read_recipe(name).source.mirrors] for name in stock_recipes()]
    assert ["url", "debian"] in kinds
    assert all("url" not in each[1:] or each[0] == "url" for each in kinds)
