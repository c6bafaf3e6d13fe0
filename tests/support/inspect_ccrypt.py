"""Usage: inspect_ccrypt.py CCRYPT FLAG KEY_FILE INPUT

Starts ccrypt, gives it some input, and stops it while it waits for more. Prints, as JSON, all its
memory in two parts: what its own code can read, and what is behind a key or PROT_NONE.
"""

import json
import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

PAGE = 4096


def wait_for_read_of_stdin(process):
    """Returns the stack pointer."""
    deadline = time.monotonic() + 120
    while time.monotonic() < deadline:
        call = Path(f"/proc/{process.pid}/syscall").read_text().split()
        if call[:2] == ["0", "0x0"]:
            return int(call[-2], 16)
        time.sleep(0.01)
    raise TimeoutError


def mappings(process):
    text = Path(f"/proc/{process.pid}/smaps").read_text()
    for block in re.split(r"\n(?=[0-9a-f]+-)", text):
        start, end, rights = re.match(r"(\w+)-(\w+) (\S+)", block).groups()
        is_open = rights[0] == "r" and not re.search(r"ProtectionKey: +[1-9]", block)
        if re.search(r"Anonymous: +[1-9]", block):
            yield int(start, 16), int(end, 16), is_open


def main(program, flag, key_file, data):
    pipe = subprocess.PIPE
    with subprocess.Popen([program, flag, "-k", key_file], stdin=pipe, stdout=pipe) as process:
        process.stdin.write(Path(data).read_bytes())
        process.stdin.flush()
        time.sleep(0.2)
        stack_pointer = wait_for_read_of_stdin(process)
        process.send_signal(signal.SIGSTOP)
        memory = os.open(f"/proc/{process.pid}/mem", os.O_RDONLY)
        found = {"readable": "", "protected": "", "in_gate": True}
        for start, end, is_open in mappings(process):
            pages = (os.pread(memory, PAGE, at) for at in range(start, end, PAGE))
            found["readable" if is_open else "protected"] += b"".join(
                p for p in pages if p.strip(b"\0")
            ).hex()
            if start <= stack_pointer < end:
                found["in_gate"] = not is_open
        process.kill()
    print(json.dumps(found))


if __name__ == "__main__":
    main(*sys.argv[1:])
