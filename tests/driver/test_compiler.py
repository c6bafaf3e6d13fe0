"""keymoat-cc stands in for cc."""

import json
import os
import re
import shutil

import pytest

from keymoat.support.installation import llvm_tool
from support.machines import Native
from support.tools import KEYMOAT_CC, PLAIN_CC, ROOT, TESTS, on_path, refusal, relation, run

# The example project reads its key through a forged pointer if it is given an argument.
BLOCKED = 139
RUNNER = Native(KEYMOAT_BACKEND="mprotect")
INCLUDE = ROOT / "runtime" / "include"
HELLO = '#include <stdio.h>\nint main(void) { puts("hello"); }\n'


@pytest.fixture
def project(tmp_path):
    return shutil.copytree(TESTS / "driver/project", tmp_path / "my café project")


def assert_hardened(program):
    assert RUNNER.run([program], program.parent).stdout == "5a\n"
    assert RUNNER.run([program, "snoop"], program.parent).returncode == BLOCKED


def test_the_example_project_leaks_when_plain(project):
    run("make", f"CC={PLAIN_CC}", cwd=project, env={**os.environ, "CPATH": str(INCLUDE)})
    assert RUNNER.run([project / "seal", "snoop"], project).returncode == 0


@pytest.mark.parametrize("archiver", ["ar", llvm_tool("llvm-ar")])
def test_make_with_an_archive_that_holds_assembly(project, archiver):
    flags = ["CC=keymoat-cc", f"AR={archiver}", "LDFLAGS=--keymoat-rules=invert.dl"]
    done = run("make", *flags, cwd=project, env=on_path())
    [verdict] = done.stderr.splitlines()
    assert "of the code can run with a key open" in verdict
    assert_hardened(project / "seal")
    names = {row["name"] for row in relation(project / "seal.keymoat", "secret_buffers")}
    assert names == {"key", "inverse"}
    assert "cipher.c" in (project / "cipher.d").read_text()


def test_cmake_with_tags_in_its_flags(project):
    (project / "extra.toml").write_text('[[cryptotag]]\nfunction = "seal"\nvariable = "inverse"\n')
    flags = f'"--keymoat-rules={project}/invert.dl" "--keymoat-tags={project}/extra.toml"'
    settings = [f"-DCMAKE_C_COMPILER={KEYMOAT_CC}", f"-DCMAKE_EXE_LINKER_FLAGS={flags}"]
    run("cmake", "-G", "Ninja", "-B", "out", "-DCMAKE_BUILD_TYPE=Release", *settings, cwd=project)
    run("cmake", "--build", "out", cwd=project)
    assert_hardened(project / "out" / "seal")


def test_one_command_with_a_response_file_and_a_whole_archive(project):
    run(KEYMOAT_CC, "-c", "cipher.c", "invert.S", cwd=project)
    run("ar", "rcs", "libcipher.a", "cipher.o", "invert.o", cwd=project)
    (project / "flags").write_text("-O1 -Wl,--whole-archive -L. -lcipher -Wl,--no-whole-archive")
    run(KEYMOAT_CC, "main.c", "@flags", "--keymoat-rules=invert.dl", "-no-pie", cwd=project)
    assert_hardened(project / "a.out")


def test_a_link_with_no_tag_is_ordinary_and_says_so(tmp_path):
    done = run(KEYMOAT_CC, "-xc", "-", "-o", "hello", "-static", input=HELLO, cwd=tmp_path)
    assert done.stderr == "keymoat: hello has no tags, so it is an ordinary binary\n"
    assert run(tmp_path / "hello").stdout == "hello\n"
    assert [path.name for path in tmp_path.iterdir()] == ["hello"]


def test_a_link_of_native_objects_alone(tmp_path):
    run(PLAIN_CC, "-xc", "-", "-c", "-o", "hello.o", input=HELLO, cwd=tmp_path)
    run(KEYMOAT_CC, "hello.o", cwd=tmp_path)
    assert run(tmp_path / "a.out").stdout == "hello\n"


def test_a_configure_probe_is_native_and_silent(tmp_path):
    (tmp_path / "conftest.c").write_text(HELLO)
    done = run(KEYMOAT_CC, "--keymoat-tags=absent.toml", "-c", "conftest.c", cwd=tmp_path)
    assert done.stderr == ""
    run("gcc", "conftest.o", cwd=tmp_path)


@pytest.mark.parametrize(
    ("flags", "output"),
    [(["--version"], "clang"), (["-dumpmachine"], "x86_64"), (["-E", "-dM", "-"], "__KEYMOAT__")],
)
def test_questions_go_to_clang(flags, output):
    assert output in run(KEYMOAT_CC, *flags, input="").stdout


@pytest.mark.parametrize("folder", ["work", "CMakeTmp"])
@pytest.mark.parametrize("flags", ["-v", "-m64 -v", "-v -c -xc /dev/null", "-dumpversion", ""])
def test_a_build_system_learns_what_clang_would_say(flags, folder, tmp_path):
    (tmp_path / folder).mkdir()
    ours, clangs = (
        run(compiler, *flags.split(), cwd=tmp_path / folder, check=False)
        for compiler in (KEYMOAT_CC, PLAIN_CC)
    )
    assert (ours.returncode, ours.stdout) == (clangs.returncode, clangs.stdout)
    assert ours.stderr.splitlines()[:1] == clangs.stderr.splitlines()[:1]


@pytest.mark.parametrize("dashes", ["-", "--"])
@pytest.mark.parametrize(("question", "answer"), [("version", "LLD"), ("help", "USAGE")])
def test_a_question_for_the_linker_changes_nothing(dashes, question, answer, tmp_path):
    (tmp_path / "a.out").write_text("older")
    done = run(KEYMOAT_CC, f"-Wl,{dashes}{question}", cwd=tmp_path)
    assert (done.stdout.count(answer), done.stderr) == (1, "")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"a.out": "older"}


@pytest.mark.parametrize(("flag", "line"), [("-v", "LLD"), ("--trace", "/crti.o")])
def test_the_linker_prints_its_report_once(project, flag, line):
    sources = ["main.c", "cipher.c", "invert.S", "--keymoat-rules=invert.dl"]
    assert run(KEYMOAT_CC, f"-Wl,{flag}", *sources, cwd=project).stdout.count(line) == 1
    assert_hardened(project / "a.out")


def test_tags_cannot_be_lost_by_going_round_the_linker(project):
    run(KEYMOAT_CC, "-S", "main.c", cwd=project)
    assert "__keymoat_tag" in refusal(PLAIN_CC, "main.s", "cipher.c", "invert.S", cwd=project)
    run(KEYMOAT_CC, "-c", "main.c", "cipher.c", cwd=project)
    assert " T seal\n" in run("nm", "cipher.o", cwd=project).stdout
    objects = ["main.o", "cipher.o", "invert.S", "-Wl,--gc-sections"]
    assert "this_object_needs_keymoat_cc" in refusal("gcc", *objects, cwd=project)


@pytest.mark.parametrize("flags", [[], ["-g"]])
def test_debug_information_is_kept_only_if_asked_for(project, flags):
    sources = ["main.c", "cipher.c", "invert.S", "--keymoat-rules=invert.dl"]
    run(KEYMOAT_CC, "-O2", *flags, *sources, cwd=project)
    assert (
        ".debug_line" in run(llvm_tool("llvm-objdump"), "-h", project / "a.out").stdout
    ) == bool(flags)


@pytest.mark.parametrize(("level", "is_inlined"), [("-O0", False), ("-O2", True)])
def test_the_level_of_the_compilation_holds_at_the_link(project, level, is_inlined):
    run(KEYMOAT_CC, level, "-c", "main.c", "cipher.c", "invert.S", cwd=project)
    run(KEYMOAT_CC, "main.o", "cipher.o", "invert.o", "--keymoat-rules=invert.dl", cwd=project)
    assert (" forge\n" not in run(llvm_tool("llvm-nm"), project / "a.out").stdout) == is_inlined
    run(
        llvm_tool("opt"),
        "-passes=verify",
        "-disable-output",
        project / "a.out.keymoat/bitcode/0.bc",
    )


def test_the_macros_vanish_under_other_compilers(project):
    strict = ["-Wall", "-Wextra", "-Werror", "-pedantic", "-fsyntax-only", "main.c"]
    run("gcc", f"-I{INCLUDE}", *strict, cwd=project)
    run(
        KEYMOAT_CC,
        "-Weverything",
        "-Wno-unsafe-buffer-usage",
        "-Wno-bad-function-cast",
        *strict,
        cwd=project,
    )


def test_a_pragma_does_not_take_the_place_of_a_statement(tmp_path):
    source = """
    int main(int argc, char **argv) {
      char key[4] = {0};
      if (argc > 5)
    #pragma tainter cryptotag(key)
        return 1;
      else
        return key[0];
    }"""
    run(KEYMOAT_CC, "-w", "-xc", "-", input=source, cwd=tmp_path)
    assert RUNNER.run([tmp_path / "a.out"], tmp_path).returncode == 0
    assert json.loads((tmp_path / "a.out.keymoat/summary.json").read_text())["tags"] == 1


@pytest.mark.parametrize("flags", ["-O2", "-O0 -g", "-Os -flto", "-O3 -emit-llvm -MD"])
def test_one_process_compiles_a_file_as_the_long_way_does(project, flags):
    trace = ["strace", "-f", "-qq", "-e", "trace=execve", "-e", "signal=none", "-o", "trace"]
    run(*trace, KEYMOAT_CC, *flags.split(), "-c", "main.c", "-o", "main.o", cwd=project)
    started = re.findall(r'execve\("[^"]*?([^/"]*)"', (project / "trace").read_text())
    assert started == ["keymoat-cc", "python", "keymoat-compile"]
    quick = (project / "main.o").read_bytes()
    (project / "flags").write_text(flags)
    run(KEYMOAT_CC, "@flags", "-c", "main.c", "-o", "main.o", cwd=project)
    assert (project / "main.o").read_bytes() == quick


@pytest.mark.parametrize(
    "arguments", ["-c main.c -lm", "-c main.c --no-such-flag", "-c bad.c -Wall"]
)
def test_a_compilation_says_what_clang_says_once(project, arguments):
    (project / "bad.c").write_text("int f(void) { int unused; return missing; }")
    ours, clangs = (
        run(compiler, f"-I{INCLUDE}", *arguments.split(), cwd=project, check=False)
        for compiler in (KEYMOAT_CC, PLAIN_CC)
    )
    assert clangs.stderr
    assert (ours.returncode, ours.stderr) == (clangs.returncode, clangs.stderr)


def test_a_compilation_that_fails_leaves_no_older_object(project):
    run(KEYMOAT_CC, "-c", "main.c", cwd=project)
    refusal(KEYMOAT_CC, "-c", "main.c", "-Dint=,", cwd=project)
    assert not (project / "main.o").exists()


def test_bitcode_can_go_to_stdout(project):
    script = '"$0" -c -emit-llvm cipher.c -o - | "$1" -o -'
    assert "@seal" in run("sh", "-c", script, KEYMOAT_CC, llvm_tool("llvm-dis"), cwd=project).stdout
