import tempfile
from pathlib import Path

import pytest

from support.openssl import HOURS
from support.tools import KEYMOAT, ROOT, run


@pytest.fixture(scope="session")
def openssl():
    """The folder of `make harden`, so that nothing is built twice."""
    run(KEYMOAT, "harden", "openssl", "--out", ROOT / "out", timeout=HOURS)
    return ROOT / "out" / "openssl"


@pytest.fixture
def site():
    """A server that starts as root must be able to read this as nobody."""
    with tempfile.TemporaryDirectory() as name:
        Path(name).chmod(0o755)
        yield Path(name)
