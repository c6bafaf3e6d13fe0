"""Where hardened programs run: here, or in QEMU if this CPU has no protection keys."""

import ctypes
import os
import shlex
import shutil
import socket
import subprocess
from pathlib import Path

from .tools import ROOT, SUPPORT, run

TIMEOUT = 600
KERNEL_FLAGS = "console=ttyS0 quiet panic=-1 transparent_hugepage=never secretmem.enable=y"
GUEST = ROOT / "build" / "guest"


def has_protection_keys():
    return "ospke" in Path("/proc/cpuinfo").read_text().split()


def has_secret_memory():
    file = ctypes.CDLL(None).syscall(447, 0)
    return file >= 0 and not os.close(file)


class Native:
    def __init__(self, **environment):
        self.environment = environment

    def run(self, command, cwd, **environment):
        variables = {**os.environ, **self.environment, **environment}
        done = run(*command, check=False, cwd=cwd, env=variables, stdin=subprocess.DEVNULL)
        # As a shell reports it, which is all that the guest can do.
        done.returncode = done.returncode if done.returncode >= 0 else 128 - done.returncode
        return done


class Guest:
    """Debian's kernel under emulation. It sees this machine's files, and can write in `folder`.

    `wire` leads to its /dev/ttyS2. If `ram` is given, that file is its memory.
    """

    def __init__(self, folder, ram=None, **environment):
        self.environment = environment
        self.mailbox = folder / "guest"
        self.mailbox.mkdir()
        (self.mailbox / "folder").write_text(str(folder))
        GUEST.mkdir(exist_ok=True)
        run("flock", GUEST, SUPPORT / "build-guest", GUEST)
        self.line, far_end = socket.socketpair()
        self.line.settimeout(TIMEOUT)
        self.wire, wire_end = socket.socketpair()
        self.wire.settimeout(TIMEOUT)
        backend = f"memory-backend-file,id=ram,size=384M,share=on,mem-path={ram}"
        memory = ["-object", backend, "-machine", "memory-backend=ram"] if ram else ["-m", "1024"]
        share = "local,security_model=none,multidevs=remap"
        self.qemu = subprocess.Popen(
            [
                shutil.which("qemu-system-x86_64"),
                *shlex.split("-accel tcg -cpu max -nodefaults -nic none -display none"),
                *memory,
                *["-no-reboot", "-kernel", GUEST / "vmlinuz", "-initrd", GUEST / "initrd"],
                *["-append", KERNEL_FLAGS],
                *["-virtfs", f"{share},mount_tag=host,path=/,readonly=on"],
                *["-virtfs", f"{share},mount_tag=work,path={folder}"],
                *["-serial", f"file:{self.mailbox / 'console'}"],
                *["-chardev", f"socket,id=line,fd={far_end.fileno()}", "-serial", "chardev:line"],
                *["-chardev", f"socket,id=wire,fd={wire_end.fileno()}", "-serial", "chardev:wire"],
            ],
            pass_fds=[far_end.fileno(), wire_end.fileno()],
            stdin=subprocess.DEVNULL,
        )
        far_end.close()
        wire_end.close()
        self.replies = self.line.makefile()
        self._reply()

    def _reply(self):
        reply = self.replies.readline()
        assert reply, "the guest died: " + (self.mailbox / "console").read_text()
        return int(reply)

    def run(self, command, cwd, **environment):
        variables = [f"{k}={v}" for k, v in {**self.environment, **environment}.items()]
        words = shlex.join(["env", "-C", str(cwd), *variables, *map(str, command)])
        mailbox = shlex.quote(str(self.mailbox))
        (self.mailbox / "script").write_text(f"exec {words} >{mailbox}/out 2>{mailbox}/err\n")
        self.line.sendall(b"go\n")
        status = self._reply()
        out, err = ((self.mailbox / name).read_text(errors="replace") for name in ("out", "err"))
        return subprocess.CompletedProcess(command, status, out, err)

    def close(self):
        self.qemu.kill()
        self.qemu.wait()
        self.replies.close()
        self.line.close()
        self.wire.close()
