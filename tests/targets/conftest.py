import pytest

from support.openssl import HOURS
from support.tools import KEYMOAT, ROOT, run


@pytest.fixture(scope="session")
def openssl():
    """The folder of `make harden`, so that nothing is built twice."""
    run(KEYMOAT, "harden", "openssl", "--out", ROOT / "out", timeout=HOURS)
    return ROOT / "out" / "openssl"
