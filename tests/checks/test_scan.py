"""`keymoat scan`, the same scan in each link, and -fsanitize=cfi."""

import re

import pytest

from support import leaks
from support.tools import KEYMOAT, KEYMOAT_CC, PLAIN_CC, SUPPORT, TESTS, refusal, run

FOUND = 3
HIDDEN = """
volatile unsigned sink;
void in_an_immediate(void) { sink = 0xef010f; }
void restores(void *area) { __asm__("xrstor (%0); lfence; xsave (%0)" : : "r"(area)); }
"""


def scan(*arguments):
    done = run(KEYMOAT, "scan", *arguments, check=False)
    return done.returncode, re.findall(r"([^/\n]+): (\w+) at 0x\w+, in (\w+)", done.stdout)


def test_the_gates_do_not_count_even_when_stripped(tmp_path):
    program = tmp_path / "seal"
    run(KEYMOAT_CC, "-O2", "-s", f"-I{SUPPORT}", TESTS / "checks" / "seal.c", "-o", program)
    assert b"\x0f\x01\xef" in program.read_bytes()
    status, found = scan(program)
    assert status == 0
    assert ("libc.so.6", "WRPKRU", "pkey_set") in found
    assert scan("--strict", program)[0] == FOUND


def test_it_finds_unaligned_sequences_in_a_binary_and_its_libraries(tmp_path):
    library, program = tmp_path / "libhidden.so", tmp_path / "program"
    run(PLAIN_CC, "-O1", "-shared", "-fPIC", "-xc", "-", "-o", library, input=HIDDEN)
    main = "void restores(void *); int main(void) { restores(0); }"
    run(PLAIN_CC, library, "-xc", "-", "-o", program, input=main)
    expected = [
        ("libhidden.so", "WRPKRU", "in_an_immediate"),
        ("libhidden.so", "XRSTOR", "restores"),
    ]
    for binary, expected_status in (library, FOUND), (program, 0):
        status, found = scan(binary)
        assert status == expected_status
        assert [each for each in found if each[0] == "libhidden.so"] == expected
    library.unlink()
    assert "cannot find all its libraries" in refusal(KEYMOAT, "scan", program)


def test_a_link_reports_them(tmp_path):
    source = [f"-I{SUPPORT}", TESTS / "checks" / "seal.c", "-rdynamic", "-xc", "-"]
    done = run(KEYMOAT_CC, "-O2", *source, input=HIDDEN, cwd=tmp_path)
    assert re.search(
        r"a.out: warning: the bytes of WRPKRU occur at 0x\w+, in in_an_imm", done.stderr
    )


@pytest.mark.parametrize("size", [0, 10, 100, 3000])
def test_a_truncated_file_is_refused(size, tmp_path):
    run(PLAIN_CC, "-xc", "-", input="int main(void) {}", cwd=tmp_path)
    (tmp_path / "cut").write_bytes((tmp_path / "a.out").read_bytes()[:size])
    assert refusal(KEYMOAT, "scan", "cut", cwd=tmp_path).startswith("cut: error: ")


@pytest.mark.parametrize("level", ["-O0", "-O2"])
@pytest.mark.slow_in_qemu
def test_control_flow_integrity_works_with_hardening(level, machine, probe, tmp_path):
    flags = [level, "-flto", "-fvisibility=hidden", "-fsanitize=cfi"]
    source = TESTS / "checks" / "wrong_target.c"
    leaks.compare(source, [(PLAIN_CC, [level]), (KEYMOAT_CC, flags)], machine, probe, tmp_path)
    leaks.build(KEYMOAT_CC, source, [level], probe, tmp_path / "unchecked")
    for program, status in ("unchecked", 0), ("b", 132):
        command = [tmp_path / program, "b.runs/a.key", "b.runs/message", "hijack"]
        assert machine.run(command, tmp_path).returncode == status
