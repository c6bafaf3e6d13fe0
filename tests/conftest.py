import os
import signal

import pytest

from support.machines import Guest, Native, has_protection_keys
from support.tools import PLAIN_CC, SUPPORT, run

# The builds that tests start must not inherit the settings of `make test`.
for name in "MAKEFLAGS", "MFLAGS", "MAKELEVEL":
    os.environ.pop(name, None)
# Nor do they download from any host but this machine's own sources of packages.
os.environ["KEYMOAT_PACKAGED_SOURCES"] = "1"
# Programs must not inherit that a shell ignores these in its background jobs.
if signal.getsignal(signal.SIGQUIT) == signal.SIG_IGN:
    signal.signal(signal.SIGQUIT, signal.SIG_DFL)
    signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_collection_modifyitems(items):
    """Without protection keys, `make test` leaves the slowest cases in QEMU to `make test-full`."""
    if has_protection_keys() or os.environ.get("KEYMOAT_TEST_QEMU"):
        return
    for item in items:
        if item.get_closest_marker("slow_in_qemu") and "pkey" in item.name:
            item.add_marker(pytest.mark.skip(reason="slow in QEMU; `make test-full` runs it"))


@pytest.fixture(scope="session")
def with_keys(tmp_path_factory):
    """A machine whose CPU has protection keys."""
    if has_protection_keys() and not os.environ.get("KEYMOAT_TEST_QEMU"):
        yield Native(KEYMOAT_BACKEND="pkey")
    else:
        guest = Guest(tmp_path_factory.getbasetemp(), KEYMOAT_BACKEND="pkey", KEYMOAT_TEST_SLOW="1")
        yield guest
        guest.close()


@pytest.fixture(params=["pkey", "mprotect"])
def machine(request):
    """A machine for each of the runtime's back ends."""
    if request.param == "pkey":
        return request.getfixturevalue("with_keys")
    return Native(KEYMOAT_BACKEND="mprotect", KEYMOAT_TEST_SLOW="1")


@pytest.fixture(scope="session")
def probe(tmp_path_factory):
    """The folder of libprobe.so."""
    folder = tmp_path_factory.mktemp("probe")
    flags = ["-O1", "-shared", "-fPIC", "-Wl,-z,now"]
    run(PLAIN_CC, *flags, SUPPORT / "probe.c", "-o", folder / "libprobe.so")
    return folder


@pytest.fixture(scope="session")
def outside(tmp_path_factory):
    """The flags with which a compiler builds a program that uses misuse.h and outside.h."""
    library = tmp_path_factory.mktemp("outside") / "liboutside.so"
    run(PLAIN_CC, "-O1", "-shared", "-fPIC", "-Wl,-z,now", SUPPORT / "outside.c", "-o", library)
    rules = [f"--keymoat-rules={SUPPORT / 'outside.dl'}"]
    return lambda compiler: [f"-I{SUPPORT}", library, *(rules if compiler != PLAIN_CC else [])]
