"""What a link can ask for beyond objects and libraries, and what keymoat-cc must refuse."""

import shutil

import pytest

from keymoat.support.installation import llvm_tool
from support.machines import Native
from support.tools import KEYMOAT_CC, PLAIN_CC, SUPPORT, TESTS, on_path, refusal, relation, run

BLOCKED = 139
RUNNER = Native(KEYMOAT_BACKEND="mprotect")
TAGGED = """
#include <unistd.h>
%s char key[32];
#pragma tainter cryptotag(key)
%s
int main(void) { return read(0, key, 32) < 0 %s; }
"""
IN_SET = '__attribute__((used, section("keys")))'
WALK = "extern char __start_keys[], __stop_keys[];", "|| __stop_keys - __start_keys != 64"


@pytest.fixture
def project(tmp_path):
    return shutil.copytree(TESTS / "driver/project", tmp_path / "project")


def secrets(results):
    return {row["name"] for row in relation(results, "secret_buffers")}


def assert_hardened(program):
    assert RUNNER.run([program], program.parent).stdout == "5a\n"
    assert RUNNER.run([program, "snoop"], program.parent).returncode == BLOCKED


def write(folder, **sources):
    for name, text in sources.items():
        (folder / f"{name}.c").write_text(text)
    return [f"{name}.c" for name in sources]


@pytest.mark.parametrize("assembler", [KEYMOAT_CC, PLAIN_CC], ids=["own", "plain"])
def test_assembly_from_dash_s_is_hardened_at_the_link(project, assembler):
    run(KEYMOAT_CC, "-O2", "-S", "main.c", "cipher.c", cwd=project)
    assert "\nseal:" in (project / "cipher.s").read_text()
    run(assembler, "-c", "cipher.s", cwd=project)
    run(KEYMOAT_CC, "main.s", "cipher.o", "invert.S", "--keymoat-rules=invert.dl", cwd=project)
    assert_hardened(project / "a.out")


def test_saved_temporaries_are_hardened_too(project):
    sources = ["main.c", "cipher.c", "invert.S", "--keymoat-rules=invert.dl"]
    run(KEYMOAT_CC, "-save-temps", *sources, cwd=project)
    assert_hardened(project / "a.out")


def test_edited_assembly_is_linked_as_edited_or_not_at_all(tmp_path):
    write(tmp_path, plain="int main(void) { return 41; }", tagged=TAGGED % ("", "", ""))
    run(KEYMOAT_CC, "-O2", "-S", "plain.c", "tagged.c", cwd=tmp_path)
    run("sed", "-i", r"s/\$41,/$42,/; s/\$32,/$16,/", "plain.s", "tagged.s", cwd=tmp_path)
    run(KEYMOAT_CC, "plain.s", cwd=tmp_path)
    assert RUNNER.run([tmp_path / "a.out"], tmp_path).returncode == 42
    assert "a file with tags has become native code" in refusal(
        KEYMOAT_CC, "tagged.s", cwd=tmp_path
    )


@pytest.mark.parametrize("spelling", ["-Wl,{}", "-Wl,-O1,{}", "-Xlinker {}", "-Wc,{}", "{}"])
def test_a_tag_file_gets_through_libtool(spelling, tmp_path):
    write(tmp_path, keeper="static char key[32]; char first(int at) { return key[at] += 3; }")
    (tmp_path / "tags.toml").write_text('[[cryptotag]]\nvariable = "key"\n')
    libtool = {"cwd": tmp_path, "env": on_path()}
    run("libtool", "--tag=CC", "--mode=compile", "keymoat-cc", "-c", "keeper.c", **libtool)
    # The system's libtool links with the compiler that it was configured for.
    link = ["keymoat-cc", "keeper.lo", "-rpath", "/usr/lib", "-o", "libkeeper.la"]
    flags = spelling.format("--keymoat-tags=tags.toml").split()
    script = tmp_path / "libtool"
    script.write_text(run("sed", 's/^CC="gcc"/CC=keymoat-cc/', shutil.which("libtool")).stdout)
    run("bash", script, "--tag=CC", "--mode=link", *link, *flags, **libtool)
    assert secrets(tmp_path / ".libs" / "libkeeper.so.0.0.0.keymoat") == {"key"}


@pytest.mark.parametrize("flag", ["-Wl,--wrap=mix", "-Wl,@flags"])
def test_a_wrapper_stands_between_the_programs_own_files(flag, tmp_path):
    (tmp_path / "flags").write_text("--wrap mix\n")
    sources = write(
        tmp_path,
        main=TAGGED
        % ("", "int mix(char *), again(char *);", "|| mix(key) != 11 || again(key) != 1"),
        mix="static char inner[32]; int mix(char *k) { inner[3] = k[0]; return 1; }"
        "int again(char *k) { return mix(k); }",
        wrapper="static char outer[32]; int __real_mix(char *);"
        "int __wrap_mix(char *k) { outer[3] = k[0]; return 10 + __real_mix(k); }",
    )
    for compiler in "gcc", KEYMOAT_CC:
        run(compiler, *sources, flag, cwd=tmp_path)
        assert RUNNER.run([tmp_path / "a.out"], tmp_path).returncode == 0
    assert secrets(tmp_path / "a.out.keymoat") == {"key", "inner", "outer"}


def test_a_name_that_the_linker_defines_loses_its_model(tmp_path):
    keeper = "static char kept[32]; long keep(int f, char *k, long n) { kept[f] = *k; return 0; }"
    sources = write(tmp_path, main=TAGGED % ("", "", ""), keeper=keeper)
    run(KEYMOAT_CC, *sources, "-Wl,--defsym=read=keep", cwd=tmp_path)
    assert RUNNER.run([tmp_path / "a.out"], tmp_path).returncode == 0
    assert secrets(tmp_path / "a.out.keymoat") == {"key", "kept"}


def test_a_set_with_a_secret_cannot_have_a_native_member(tmp_path):
    write(tmp_path, main=TAGGED % (IN_SET, *WALK), other=f"{IN_SET} char other[32];")
    run(KEYMOAT_CC, "main.c", "other.c", cwd=tmp_path)
    assert RUNNER.run([tmp_path / "a.out"], tmp_path).returncode == 0
    run(PLAIN_CC, "-c", "other.c", cwd=tmp_path)
    run(KEYMOAT_CC, "main.c", "other.o", cwd=tmp_path)
    done = RUNNER.run([tmp_path / "a.out"], tmp_path)
    cause = "keys: this section has a secret, so keymoat-cc must compile all of its members"
    assert (done.returncode, done.stderr) == (1, f"keymoat: {cause}\n")


TILES = """
#include <immintrin.h>
__attribute__((target("amx-tile"))) int tiles(char *k) { _tile_zero(0); return k[0] == k[1]; }
"""
POOL = "void *malloc(unsigned long size) { return key + size; }"


@pytest.mark.parametrize(
    ("parts", "flags", "cause"),
    [
        (("", "", ""), ["-Wl,--wrap=memcpy"], "the compiler calls 'memcpy' by itself"),
        (("", "", ""), ["-Wl,-z,shstk"], "the runtime does not support CET"),
        (("", "", ""), ["-mapxf"], "is compiled for APX, whose registers a gate does not clear"),
        (("", TILES, "|| tiles(key)"), [], "'tiles' runs with the key open and uses AMX"),
        ((IN_SET, "", ""), ["-Tlayout.ld"], "'key' is secret, so it cannot stay in the section"),
        (("", POOL, ""), [], "'key' is secret, and the program's own 'malloc' gives parts of it"),
    ],
    ids=["wrap", "cet", "apx", "amx", "script", "pool"],
)
def test_what_cannot_be_protected_fails_the_link(parts, flags, cause, tmp_path):
    (tmp_path / "layout.ld").write_text("SECTIONS { keys : { *(keys) } } INSERT AFTER .data;")
    write(tmp_path, main=TAGGED % parts)
    assert cause in refusal(KEYMOAT_CC, "main.c", *flags, cwd=tmp_path)
    assert not (tmp_path / "a.out").exists()


def test_a_cpu_with_amx_is_no_reason_to_refuse(tmp_path):
    write(tmp_path, main=TAGGED % ("", TILES, '|| tiles("ab")'))
    run(KEYMOAT_CC, "main.c", "-march=sapphirerapids", cwd=tmp_path)
    assert secrets(tmp_path / "a.out.keymoat") == {"key"}


def test_a_hardened_program_does_not_claim_cet(tmp_path):
    write(tmp_path, main=TAGGED % ("", "", ""))
    run(KEYMOAT_CC, "main.c", "-fcf-protection=full", cwd=tmp_path)
    assert "feature" not in run(llvm_tool("llvm-readelf"), "--notes", tmp_path / "a.out").stdout


@pytest.mark.parametrize("tag", ["#pragma tainter cryptotag(key)", "KEYMOAT_CRYPTOTAG(key)"])
def test_a_tag_in_cxx_is_refused_in_one_line(tag, tmp_path):
    source = f"#include <keymoat.h>\nint main() {{ char key[4];\n{tag}\n}}"
    (tmp_path / "main.cpp").write_text(source)
    cause = "keymoat protects only C; move this secret and its code to a C file"
    assert refusal(KEYMOAT_CC, "-c", "main.cpp", cwd=tmp_path) == f"main.cpp:3: error: {cause}"
    assert [path.name for path in tmp_path.iterdir()] == ["main.cpp"]


def test_a_hardened_library_prints_a_secret_to_its_callers_memory_stream(tmp_path):
    library = """
    #include <stdio.h>
    static char key[] = "secret";
    #pragma tainter cryptotag(key)
    void export_key(FILE *stream) { fputs("key: ", stream); fprintf(stream, "%s", key); }"""
    host = """
    #include <stdio.h>
    void export_key(FILE *);
    int main(void) { char *text; size_t size; FILE *stream = open_memstream(&text, &size);
      export_key(stream); fclose(stream); puts(text); }"""
    write(tmp_path, library=library, host=host)
    run(KEYMOAT_CC, "-shared", "-fPIC", "library.c", "-o", "library.so", cwd=tmp_path)
    run(PLAIN_CC, f"-I{SUPPORT}", "host.c", tmp_path / "library.so", cwd=tmp_path)
    assert RUNNER.run([tmp_path / "a.out"], tmp_path).stdout == "key: secret\n"
