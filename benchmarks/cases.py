"""The workloads whose overhead is measured."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

import services
from services import service
from subjects import Subject, command, count_gates, server, workload

# A process is a little faster or slower for life, by where its pages lie; a server more so.
LAUNCHES, SERVER_LAUNCHES = 8, 32


@dataclass(frozen=True)
class Case:
    title: str
    target: str
    binary: str
    subject: Callable[..., AbstractContextManager[Subject]]
    arguments: tuple[object, ...] = ()
    launches: int = LAUNCHES

    def gates(self, out: Path, scratch: Path) -> float:
        """For one operation of the hardened build in `out`."""
        return count_gates(
            lambda setting: self.subject(setting, *self.arguments),
            out / self.target / "hardened",
            scratch,
            (0, 1) if self.subject is command else (32, 96),
        )


_CRYPTO = "openssl", "lib/libcrypto.so.3"
_SSL = "openssl", "lib/libssl.so.3"
_HYDROGEN = "libhydrogen", "lib/libhydrogen.so"
_CCRYPT = "ccrypt", "bin/ccrypt"
_ENCRYPT = "ccrypt", "-e", "-K", "workload"

CASES = [
    *(
        Case(f"RSA-{bits} {use}", *_CRYPTO, workload, (use, bits))
        for bits in (1024, 2048, 4096)
        for use in ("sign", "verify")
    ),
    *(
        Case(f"AES-128-GCM, {size} B", *_CRYPTO, workload, ("seal", size))
        for size in (16, 64, 256, 1024, 8192)
    ),
    Case("nginx", *_SSL, server, ("nginx", 2, 4), SERVER_LAUNCHES),
    Case("Apache", *_SSL, server, ("apache", 2, 4), SERVER_LAUNCHES),
    Case("nginx, with cold caches", *_SSL, server, ("nginx", 0, 1)),
    Case("libsodium secretstream, 4 KiB", "libsodium", "lib/libsodium.so", workload),
    Case("libhydrogen encrypt, 4 KiB", *_HYDROGEN, workload, ("encrypt",)),
    Case("libhydrogen sign", *_HYDROGEN, workload, ("sign",)),
    Case("ccrypt, 64 MiB", *_CCRYPT, command, (64 << 20, *_ENCRYPT)),
    Case("SHA-512 crypt", "libxcrypt", "lib/libcrypt.so", workload),
    Case("ssh-agent, a signature", "openssh", "bin/ssh-agent", service, (services.ssh_agent,)),
    Case("nginx from source, a connection", "nginx", "sbin/nginx", service, (services.nginx,)),
    Case("wolfSSL, a connection", "wolfssl", "lib/libwolfssl.so", service, (services.wolfssl,)),
    Case("Mbed TLS, a connection", "mbedtls", "bin/ssl_server2", service, (services.mbedtls,)),
    Case("lighttpd, a request", "lighttpd", "sbin/lighttpd", service, (services.lighttpd,)),
    Case("memcached, a get", "memcached", "bin/memcached", service, (services.memcached,)),
    Case("Start-up: ccrypt, no input", *_CCRYPT, command, (0, *_ENCRYPT)),
    Case("Start-up: openssl version", *_CRYPTO, command, (0, "openssl", "version")),
]
