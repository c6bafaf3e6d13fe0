"""What a link says of missing models, and tags that hold in one file."""

import re

import pytest

from support.tools import KEYMOAT_CC, PLAIN_CC, refusal, relation, run

CALLER = """\
void vendor_mix(char *out, const char *key, int size);
int vendor_check(const char *key);
int main(void) {
  char key[16], out[16];
#pragma tainter cryptotag(key)
"""
VENDOR = """\
void vendor_mix(char *out, const char *key, int size) { *out = *key + size; }
int vendor_check(const char *key) { return *key == 1; }
"""


def test_a_missing_model_is_one_error_and_has_a_draft(tmp_path):
    calls = "  vendor_mix(out, key, 16);\n" * 8
    (tmp_path / "main.c").write_text(f"{CALLER}{calls}  return !vendor_check(key);\n}}\n")
    run(PLAIN_CC, "-xc", "-c", "-", "-o", "vendor.o", input=VENDOR, cwd=tmp_path)
    link = KEYMOAT_CC, "main.c", "vendor.o"
    said = refusal(*link, cwd=tmp_path)
    assert re.findall(r"main.c:(\d+): error: .* to '(\w+)'", said) == [
        ("6", "vendor_mix"),
        ("14", "vendor_check"),
    ]
    assert "at main.c:7, main.c:8, main.c:9, main.c:10, main.c:11 and 2 more lines too" in said
    draft = (tmp_path / re.search(r"missing models is in (.*)", said)[1]).read_text()

    (tmp_path / "own.dl").write_text(draft)
    assert "has no model" in refusal(*link, "--keymoat-rules=own.dl", cwd=tmp_path)
    true = 'derives("vendor_mix", $Arg(0), $Arg(1)).', 'compares("vendor_check").'
    for fact in true:
        draft = draft.replace(f"// {fact}", fact)
    (tmp_path / "own.dl").write_text(draft)
    run(*link, "--keymoat-rules=own.dl", cwd=tmp_path)
    results = tmp_path / "a.out.keymoat"
    assert {row["name"] for row in relation(results, "secret_buffers")} == {"key", "out"}
    assert not (results / "relations/models.dl").exists()


@pytest.fixture
def twins(tmp_path):
    """Two files whose variables and functions have the same names."""
    for name in "client", "server":
        (tmp_path / name).mkdir()
        (tmp_path / name / "io.c").write_text(
            "static char key[16];\n"
            "static int step(int at) { char buffer[16]; buffer[at] = 1; return buffer[1]; }\n"
            f"int {name}(int at) {{ return step(at) == key[at]++; }}\n"
        )
    (tmp_path / "main.c").write_text(
        "int client(int), server(int);\nint main(int n, char **v) { return client(n) + server(n); }"
    )
    return KEYMOAT_CC, "main.c", "client/io.c", "server/io.c", "--keymoat-tags=tags.toml"


@pytest.mark.parametrize("subject", ['variable = "key"', 'function = "st*"\nvariable = "buffer"'])
@pytest.mark.parametrize(
    ("file", "expected"),
    [('"server/io.c"', ["server"]), ('"c*/*.c"', ["client"]), ('"io.c"', ["client", "server"])],
)
def test_a_tag_can_hold_in_one_file(subject, file, expected, twins, tmp_path):
    (tmp_path / "tags.toml").write_text(f"[[cryptotag]]\nfile = {file}\n{subject}")
    run(*twins, cwd=tmp_path)
    rows = relation(tmp_path / "a.out.keymoat", "secret_buffers")
    assert [row["file"] for row in rows] == [f"{each}/io.c" for each in expected]


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ('file = "o.c"\nvariable = "key"', "1: error: the program has no source file 'o.c'"),
        ('file = "main.c"\nvariable = "key"', "'key' in main.c matches nothing"),
        ('file = "."\nvariable = "key"', "2: error: '.' is not the name of a file"),
        ('file = "io.c"\nstruct = "s"\nfield = "f"', "2: error: 'file' does not go with 'field'"),
    ],
)
def test_a_file_that_does_not_fit(entry, cause, twins, tmp_path):
    (tmp_path / "tags.toml").write_text(f"[[cryptotag]]\n{entry}")
    assert cause in refusal(*twins, cwd=tmp_path)
