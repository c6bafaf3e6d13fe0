"""Recipes, on the example project built as a program and a shared library."""

import hashlib
import os
import pty
import re
import shutil
import subprocess

import pytest

from support.machines import Native
from support.tools import KEYMOAT, TESTS, refusal, relation, run

RECIPE = """\
rules = ["project/invert.dl"]

[source]
url = "{url}"
sha256 = "{sha256}"

[build]
commands = [
    "$CC -O2 -shared -fPIC cipher.c invert.S -Wl,-soname,libcipher.so -o libcipher.so",
    "$CC -O2 main.c -L. -lcipher '-Wl,-rpath,$ORIGIN/../lib' -o seal",
]
links = ["seal", "libcipher.so"]
prefix = "/"
install = ["install -D -t $DESTDIR/bin seal", "install -D -t $DESTDIR/lib libcipher.so"]
check = ['test "$("$HARDENED/bin/seal")" = "$("$PLAIN/bin/seal")"']
"""


@pytest.fixture
def recipe(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(TESTS / "driver/project", "project")
    tarball = tmp_path / shutil.make_archive("project", "gztar", base_dir="project")
    sha256 = hashlib.sha256(tarball.read_bytes()).hexdigest()
    path = tmp_path / "seal.toml"
    path.write_text(RECIPE.format(url=tarball.as_uri(), sha256=sha256))
    return path


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def steps_run(*arguments):
    lines = run(KEYMOAT, "harden", *arguments).stderr.splitlines()
    return [line.split()[1] for line in lines if line.startswith("seal:") and "up to" not in line]


def test_links_are_analysed_as_one_set(recipe, machine, tmp_path):
    run(KEYMOAT, "harden", recipe)
    results = tmp_path / "out" / "seal"
    # The only tag is in the program, and `inverse` is in the library.
    buffers = {row["name"]: row["storage"] for row in relation(results, "secret_buffers")}
    assert buffers == {"key": "stack", "inverse": "stack", "byte": "caller"}
    assert Native().run([results / "plain/bin/seal", "snoop"], tmp_path).returncode == 0
    assert machine.run([results / "hardened/bin/seal", "snoop"], tmp_path).returncode == 139
    assert machine.run([results / "hardened/bin/seal"], tmp_path).stdout == "5a\n"


def test_only_the_steps_that_a_change_affects_run_again(recipe, tmp_path):
    local = recipe, "--source=project"
    assert steps_run(*local) == ["build", "analyze", "link", "check"]
    assert steps_run(*local) == []
    edit(tmp_path / "project/cipher.c", "[3]", "[4]")
    assert steps_run(*local) == ["build", "analyze", "link", "check"]
    recipe.write_text(recipe.read_text() + '[[cryptotag]]\nfunction="seal"\nvariable="inverse"\n')
    assert steps_run(*local) == ["analyze", "link", "check"]
    shutil.rmtree(tmp_path / "out/seal/hardened")
    assert steps_run(*local) == ["link"]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('sha256 = "', 'sha256 = "0', "error: bad checksum: its SHA-256 is"),
        ("project.tar.gz", "gone.tar.gz", "error: cannot download it"),
        ('"seal", "lib', '"seel", "lib', "error: the build did not link 'seel' with $CC"),
        ("main.c", "gone.c", "ended with status 1; see"),
        ("links =", "link =", "seal.toml:12: error: unknown key 'link'; did you mean 'links'?"),
        ('prefix = "/"', 'prefix = "/opt"', "put nothing in $DESTDIR/opt"),
        ('install = ["', 'install = ["$CC main.c -L. -lcipher -o seal; ', "without protection"),
    ],
)
def test_a_bad_recipe(recipe, tmp_path, old, new, cause):
    edit(recipe, old, new)
    assert cause in refusal(KEYMOAT, "harden", recipe).splitlines()[-1]
    assert not (tmp_path / "out/seal/hardened").exists()


def test_an_audit_build_does_not_pass_for_a_hardened_one(recipe, tmp_path):
    assert steps_run(recipe, "--audit") == ["download", "build", "analyze", "link"]
    assert not (tmp_path / "out/seal/hardened").exists()
    said = refusal(KEYMOAT, "audit", "out/seal/audit/bin/seal", "snoop")
    assert re.search(r"main.c:\d+: main reads 'key'", said)


VERIFIED = """\
[source]
url = "unused"
sha256 = ""

[build]
commands = ["$CC -O2 -I'{support}' {flag} seal.c -o seal"]
links = ["seal"]
prefix = "/"
install = ["install -D -t $DESTDIR/bin seal"]
verify = ['-- {program} {{key}}']
"""


@pytest.mark.parametrize(
    ("flag", "program", "cause"),
    [
        ("-DONE_TAG_TOO_MANY", '"$PREFIX/bin/seal"', "leak: seal: global 'schedule'"),
        ("", "true", "finds no leak in the plain build, so it shows nothing"),
    ],
)
def test_hardening_ends_with_verify(flag, program, cause, tmp_path):
    text = VERIFIED.format(support=TESTS / "support", flag=flag, program=program)
    (tmp_path / "seal.toml").write_text(text)
    source = f"--source={TESTS / 'checks'}"
    assert cause in refusal(KEYMOAT, "harden", "seal.toml", source, cwd=tmp_path)


def test_a_recipe_builds_the_one_that_it_uses(recipe, tmp_path):
    user = shutil.copy(recipe, tmp_path / "user.toml")
    edit(
        user,
        "commands = [",
        'uses = "seal.toml"\ncommands = [\n\'test -x "$SEAL_PREFIX/bin/seal"\',',
    )
    assert "seal: build" in run(KEYMOAT, "analyze", user).stderr
    edit(recipe, "commands = [", 'uses = "user.toml"\ncommands = [')
    assert "'seal' uses a recipe itself" in refusal(KEYMOAT, "analyze", user)


def test_a_long_command_shows_how_far_it_is(recipe, tmp_path):
    """It waits until the terminal has shown its second line, of four."""
    waits = "echo 1; echo the second; until rm ../../../../seen 2>&-; do sleep .1; done; seq 2"
    edit(recipe, "commands = [", f'commands = ["{waits}",')
    for expected in b"line 2: the second", b"about 50%: the second":
        edit(tmp_path / "project/cipher.c", "#include", " #include")
        ours, theirs = pty.openpty()
        command = [KEYMOAT, "harden", recipe, "--source=project"]
        with subprocess.Popen(command, stdout=theirs, stderr=theirs) as process:
            os.close(theirs)
            shown = b""
            try:
                while b"the second\x1b[K" not in shown:
                    shown += os.read(ours, 4096)
            finally:
                (tmp_path / "seen").touch()
            assert expected in shown
            while b"2 of 2: libcipher.so" not in shown:
                shown += os.read(ours, 4096)
        os.close(ours)
        assert process.returncode == 0
        assert b"2 of 3: analyze" in shown


def test_another_mode_builds_as_its_own_table_says(recipe, tmp_path):
    assert "'invert', which is assembly" in refusal(KEYMOAT, "harden", recipe, "--protect=encrypt")
    in_c = "void invert(long *to, const long *from) { *to = ~*from; }"
    recipe.write_text(f"""{recipe.read_text()}
[[cryptotag]]
assembly = true
function = "only_beside_assembly"
variable = "key"

[encrypt]
rules = []
commands = [
    "echo '{in_c}' >invert.c",
    "$CC -O2 -shared -fPIC cipher.c invert.c -Wl,-soname,libcipher.so -o libcipher.so",
    "$CC -O2 main.c -L. -lcipher '-Wl,-rpath,$ORIGIN/../lib' -o seal",
]
""")
    run(KEYMOAT, "harden", recipe, "--protect=encrypt")
    out = tmp_path / "out" / "seal"
    assert {each.name for each in out.iterdir()} == {"encrypt", "encrypted"}
    assert run(out / "encrypted/bin/seal").stdout == run(out / "encrypt/plain/bin/seal").stdout
    assert relation(out / "encrypt", "coded_accesses")


def test_an_error_in_the_table_of_a_mode_names_its_line(recipe):
    text = f"{recipe.read_text()}\n[mask]\nlinks = 'seal'\n[[mask.cryptotag]]\n"
    recipe.write_text(text)
    said = refusal(KEYMOAT, "harden", recipe, "--protect=mask")
    assert f"toml:{len(text.splitlines())}: error: a tag needs" in said
