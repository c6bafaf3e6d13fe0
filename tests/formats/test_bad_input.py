"""Bad input gets one line that names the place and the cause, and leaves no output."""

import random
import re

import pytest

from support.tools import KEYMOAT, KEYMOAT_CC, refusal, relation, run

PROGRAM = """\
#include <unistd.h>
struct pair { int left; char *right; };
void vendor_seal(const void *);
int main(int argc, char **argv) {
  char key[16], *none = 0;
%s
  return read(0, key, sizeof key) < 0;
}
"""
TAGS = '[[cryptotag]]\nfunction = "main"\nvariable = "key"\n'


@pytest.fixture(autouse=True)
def in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "main.c").write_text(PROGRAM % "")


def link_refusal(folder, *flags):
    message = refusal(KEYMOAT_CC, "-w", "main.c", "-o", "program", *flags)
    assert not (folder / "program").exists()
    return message


@pytest.mark.parametrize(
    ("pragma", "cause"),
    [
        ("tainter cryptotg(key)", "unknown tag 'cryptotg'; expected cryptotag, mxortag or"),
        ("tainer cryptotag(key)", "unknown pragma 'tainer'"),
        ("Tainter secret(key)", "unknown pragma 'Tainter'"),
        ("cryptotag(key)", "unknown pragma 'cryptotag'"),
        ("tainter", "unknown tag ''"),
        ("tainter cryptotag key", "expected 'cryptotag(expression)'"),
        ("tainter cryptotag()", "expected 'cryptotag(expression)'"),
        ("tainter cryptotag(key", "expected 'cryptotag(expression)'"),
        ("tainter cryptotag(key) (none)", "expected 'cryptotag(expression)'"),
        ("tainter mxortag(key, name)", "expected 'mxortag(expression)'"),
        ("tainter cryptotag(argv++)", "may not call or change anything"),
        ("tainter cryptotag(kee)", "undeclared identifier 'kee'"),
        ("tainter cryptotag(none)", "the tag on 'none' matches nothing"),
    ],
)
def test_a_bad_pragma(tmp_path, pragma, cause):
    (tmp_path / "main.c").write_text(PROGRAM % f"#pragma {pragma}")
    [line] = [line for line in link_refusal(tmp_path).splitlines() if "error:" in line]
    assert line.startswith("main.c:6:")
    assert cause in line


def test_a_tag_in_code_that_never_runs_is_not_enough(tmp_path):
    unused = "void unused(char *key) {\n#pragma tainter cryptotag(key)\n}\n"
    (tmp_path / "main.c").write_text(unused + PROGRAM % "")
    assert link_refusal(tmp_path) == (
        "main.c:2: error: the tag on 'key' matches nothing in code that can run"
    )


@pytest.mark.parametrize(
    ("content", "start"),
    [
        (
            TAGS + TAGS.replace("key", "kee"),
            "4: error: the tag on variable 'kee' of 'main' matches",
        ),
        (TAGS.replace("variable", "parameter"), "1: error: the tag on parameter 'key' of 'main'"),
        ('[[mxortag]]\nstruct = "pair"\nfield = "up"', "1: error: the tag on field 'up' of 'pair'"),
        (TAGS.replace('"key"', '"key'), "3: error: not valid TOML"),
        (TAGS.replace("variable", "varaible"), "3: error: unknown key 'varaible'; did you mean"),
        (TAGS.replace("cryptotag", "secret"), "1: error: unknown key 'secret'"),
        (TAGS.replace("[[cryptotag]]", "[cryptotag]"), "1: error: write each entry under [["),
        (TAGS.replace('"key"', "7"), "3: error: 'variable' must be a string"),
        (TAGS.replace('"key"', '"a\\tb"'), "3: error: 'a\\tb' is not a C identifier"),
        (TAGS + 'field = "x"', "1: error: a tag needs exactly one of"),
        (TAGS + 'struct = "x"', "4: error: 'struct' does not go with 'variable'"),
        ('[[cryptotag]]\nfield = "x"', "1: error: 'field' needs a 'struct'"),
        ("version = 2\n" + TAGS, "1: error: this file is in format 2"),
        ("", "1: error: this file holds no tags"),
        (TAGS.replace("\n", "\r"), "1: error: this line ends in a bare CR"),
        (TAGS.encode("utf-16"), "1: error: this is not UTF-8 text"),
        pytest.param("a = " + "[" * 5000, " error: its lists or tables are nested", id="deep"),
        pytest.param("#" * 2**21, " error: this file is larger than 1 MiB", id="large"),
    ],
)
def test_a_bad_tag_file(tmp_path, content, start):
    (tmp_path / "t.toml").write_bytes(content if isinstance(content, bytes) else content.encode())
    [line] = link_refusal(tmp_path, "--keymoat-tags=t.toml").splitlines()
    assert line.startswith("t.toml:" + start)


@pytest.mark.parametrize(
    "content", [TAGS.replace("\n", "\r\n"), "\ufeff" + TAGS, "# clé\n" + TAGS.rstrip()]
)
def test_tag_and_rule_files_as_editors_save_them(tmp_path, content):
    (tmp_path / "mes clés.toml").write_bytes(content.encode())
    (tmp_path / "règles 1.dl").write_bytes('\ufeff// é\r\nno_effect("x").\r\n// end'.encode())
    run(KEYMOAT_CC, "main.c", "--keymoat-tags=mes clés.toml", "--keymoat-rules=règles 1.dl")
    assert [row["name"] for row in relation(tmp_path / "a.out.keymoat", "secret_buffers")] == [
        "key"
    ]


@pytest.mark.parametrize(
    ("rules", "cause"),
    [
        ('no_effect("a"', "syntax error"),
        ('// one\rno_effect("a").', "this line ends in a bare CR"),
        ('no_effect("a") :- .', "syntax error"),
        ('no_efect("a").', "relation 'no_efect' is not declared"),
        ('no_effect("a", 1).', "'no_effect' takes 1 values, not 2"),
        ("no_effect(a).", "a name needs double quotes"),
        ('emits("a", 0).', "expected a value of type Port"),
        ("no_effect(name) :- harmless(other).", "no atom binds 'name'"),
        ("no_effect(size) :- function_body(_, size).", "expected a value of type symbol"),
        ("harmless(name) :- no_effect(name), !harmless(name).", "cannot be negated"),
        (".decl no_effect(name: symbol)", "declared twice"),
        (".comp Thing {}", "the embedded engine does not support '.comp Thing {}'"),
        pytest.param(f"context_budget({'(' * 99}1{'+1)' * 99}).", "nested more than 64", id="deep"),
    ],
)
def test_a_bad_rule(tmp_path, rules, cause):
    (tmp_path / "t.toml").write_text(TAGS)
    (tmp_path / "r.dl").write_text("// A comment.\n" + rules)
    [line] = link_refusal(tmp_path, "--keymoat-tags=t.toml", "--keymoat-rules=r.dl").splitlines()
    assert line.startswith("r.dl:2: error: ")
    assert cause in line
    assert not (tmp_path / "program.keymoat").exists()


def test_a_secret_that_reaches_code_with_no_model(tmp_path):
    body = "#pragma tainter cryptotag(key)\nstruct pair both = {0, key};\nvendor_seal(&both);"
    (tmp_path / "main.c").write_text(PROGRAM % body)
    (tmp_path / "vendor.c").write_text("int vendor_seal(char **both) { return *both[1]; }")
    run("gcc", "-c", "vendor.c")
    first, because, advice, _ = link_refusal(tmp_path, "vendor.o").splitlines()
    cause = "'key' is secret, and is passed to 'vendor_seal', which has no model"
    assert first == f"main.c:8: error: {cause}"
    assert because == "  secret because: main.c:6 cryptotag(key) -> main.c:5 key"
    assert "add a model" in advice

    done = run(KEYMOAT_CC, "main.c", "vendor.o", "--keymoat-allow-unmodelled")
    assert done.stderr.startswith(f"main.c:8: warning: {cause}")
    run("./a.out", input="")
    [call] = relation(tmp_path / "a.out.keymoat", "unmodelled_calls")
    assert (call["name"], call["reason"]) == ("vendor_seal", "secret")


def test_truncated_bitcode(tmp_path):
    run(KEYMOAT_CC, "-emit-llvm", "-c", "main.c", "-o", "whole.bc")
    whole = (tmp_path / "whole.bc").read_bytes()
    for size in [5, *random.Random(1).sample(range(8, len(whole) - 200), 5)]:
        (tmp_path / "cut.bc").write_bytes(whole[:size])
        [line] = refusal(KEYMOAT, "analyze", "cut.bc", "-o", "results").splitlines()
        assert line.startswith("cut.bc: error: damaged or truncated")
        [line] = refusal(KEYMOAT_CC, "-xnone", (tmp_path / "cut.bc").rename("cut.o")).splitlines()
        assert "cut.o" in line
    assert not (tmp_path / "results").exists()


def test_an_instruction_that_c_does_not_have(tmp_path):
    body = "%next = va_arg ptr %list, i32\n ret i32 %next"
    (tmp_path / "odd.ll").write_text(f"define i32 @odd(ptr %list) {{\n {body}\n}}\n")
    message = refusal(KEYMOAT, "analyze", "odd.ll", "-o", "results")
    assert re.fullmatch(
        ".*in 'odd': error: keymoat does not know this 'va_arg' instruction", message
    )


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ([KEYMOAT, "harden", "nonesuch"], "unknown target 'nonesuch'; the targets are ccrypt, "),
        ([KEYMOAT, "harden", "ccrypt", "--source", "main.c"], "main.c: error: bad checksum"),
        ([KEYMOAT, "harden", "ccrypt", "--source", "gone"], "gone: error: No such file"),
        ([KEYMOAT, "analyze", "main.c"], "name a folder for the results with -o"),
        ([KEYMOAT, "analyze", "gone.c", "-o", "results"], "gone.c: error: No such file"),
        ([KEYMOAT_CC, "main.c", "--keymoat-tags=gone"], "gone: error: No such file"),
        ([KEYMOAT_CC, "main.c", "--keymoat-tag=t.toml"], "unknown flag '--keymoat-tag=t.toml'"),
        ([KEYMOAT_CC, "main.c", "-fsanitize=address"], "cannot instrument for -fsanitize=address"),
        ([KEYMOAT_CC, "main.c", "--keymoat-time-limit=1h"], "needs a whole number from 1 to"),
        ([KEYMOAT_CC, "main.c", "-r"], "a partial link (-r)"),
        ([KEYMOAT_CC, "main.c", "-static", "--keymoat-tags=t.toml"], "linked with -static"),
    ],
)
def test_a_bad_command(tmp_path, command, cause):
    (tmp_path / "t.toml").write_text(TAGS)
    [line] = refusal(*command).splitlines()
    assert cause in line


def test_a_folder_of_the_users_is_not_replaced(tmp_path):
    (tmp_path / "facts").mkdir()
    (tmp_path / "facts" / "mine").touch()
    assert "will not replace it" in refusal(KEYMOAT, "analyze", "main.c", "-o", ".")
    assert (tmp_path / "facts" / "mine").exists()
