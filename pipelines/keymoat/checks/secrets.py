"""Secrets that the user knows, and the search for pieces of them in every form that they take."""

import base64
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from ..support.errors import fail
from ..tracing.processes import PAGE
from ..tracing.snapshots import ZEROS, Pages, Snapshot
from .ranges import joined

MOST_BYTES = 64 << 10
PIECE = 8
# Eight characters of hex are only four bytes, which other text has by chance.
_LEAST_ENCODED_RUN = 16
_LEAST_VARIETY = 4
# PKCS#8, up to the length of the seed.
_SEED_AND_EXPANSION = re.compile(
    rb"0\x82..\x02\x01\0\x30\x0b\x06\x09\x60\x86\x48\x01\x65\x03\x04(?P<family>[\x03\x04])."
    rb"\x04\x82..0\x82..\x04(?P<rest>[\x20\x40].{1000,})",
    re.DOTALL,
)


@dataclass(frozen=True)
class Secret:
    name: str
    content: bytes


@dataclass(frozen=True)
class Form:
    description: str
    least_run: int


def _post_quantum_parts(content: bytes) -> list[tuple[str, bytes]]:
    """Those of an ML-DSA or ML-KEM key that has both its seed and its expansion."""
    text = re.search(rb"BEGIN PRIVATE KEY-----([\w+/=\s]+)-----END", content)
    with suppress(ValueError):
        if text and (key := _SEED_AND_EXPANSION.fullmatch(base64.b64decode(text[1]))):
            seed, expansion = key["rest"][1 : 1 + key["rest"][0]], key["rest"][5 + key["rest"][0] :]
            # An expansion has public parts too.
            if key["family"] == b"\x03":
                return [("seed", seed), ("K", expansion[32:64]), ("s and t0", expansion[128:])]
            return [("seed", seed), ("s", expansion[: (len(expansion) - 96) // 2])]
    return []


def _key_components(content: bytes, path: Path) -> Iterator[tuple[str, bytes]]:
    # Only keys need these, and they are slow to load.
    from cryptography.exceptions import UnsupportedAlgorithm  # noqa: PLC0415
    from cryptography.hazmat.primitives import serialization  # noqa: PLC0415

    if parts := _post_quantum_parts(content):
        yield from parts
        return
    is_ssh = b"BEGIN OPENSSH PRIVATE KEY" in content
    load = serialization.load_ssh_private_key if is_ssh else serialization.load_pem_private_key
    try:
        key = load(content, None)
    except TypeError:
        raise fail("this key is encrypted; give a decrypted copy", path) from None
    except (ValueError, UnsupportedAlgorithm):
        raise fail("this PEM file has no private key that can be read", path) from None
    if hasattr(key, "private_bytes_raw"):
        yield "private key", key.private_bytes_raw()
        return
    if not (numbers := getattr(key, "private_numbers", lambda: None)()):
        raise fail("keymoat cannot take this kind of key apart; give its raw bytes", path)
    for name in "d", "p", "q", "dmp1", "dmq1", "iqmp", "private_value", "x":
        if number := getattr(numbers, name, None):
            yield name.replace("_", " "), number.to_bytes((number.bit_length() + 7) // 8, "big")


def secrets_in(content: bytes, name: str, path: Path) -> list[Secret]:
    """A PEM key stands for its private components, and hex digits for their bytes."""
    if re.fullmatch(rb"\xff\xfe(.\0)+|\xfe\xff(\0.)+", content, re.DOTALL):
        raise fail("this is UTF-16 text; save it as UTF-8", path)
    if b"-----BEGIN " in content:
        return [Secret(f"{part} of {name}", data) for part, data in _key_components(content, path)]
    text = content.removeprefix(b"\xef\xbb\xbf").strip()
    digits = re.sub(rb"0x|[\s:,]", b"", text)
    if re.fullmatch(rb"([0-9a-fA-F]{2}){8,}", digits):
        return [Secret(name, bytes.fromhex(digits.decode()))]
    is_line = bool(re.fullmatch(rb"[^\x00-\x1f]+", text))
    return [Secret(name, text if is_line else content)]


def read_secrets(path: Path) -> list[Secret]:
    with path.open("rb") as file:
        content = file.read(MOST_BYTES + 1)
    if len(content) > MOST_BYTES:
        raise fail("a secret has at most 64 KiB", path)
    found = secrets_in(content, str(path), path)
    if not all(any(_pieces(secret.content)) for secret in found):
        raise fail("this secret is too plain to search for: it needs 8 bytes, of 4 kinds", path)
    return found


def _pieces(data: bytes) -> Iterator[int]:
    windows = (data[at : at + PIECE] for at in range(len(data) - PIECE + 1))
    return (int.from_bytes(each, "little") for each in windows if len(set(each)) >= _LEAST_VARIETY)


def _forms(secret: Secret) -> Iterator[tuple[Form, bytes]]:
    data, enough = secret.content, min(_LEAST_ENCODED_RUN, len(secret.content))
    yield Form(secret.name, PIECE), data
    yield Form(f"{secret.name}, reversed", PIECE), data[::-1]
    for width in 4, 8:
        words = b"".join(data[at : at + width][::-1] for at in range(0, len(data), width))
        yield Form(f"{secret.name}, in swapped words", PIECE), words
    for order, ordered in ("", data), (", reversed", data[::-1]):
        for digits in ordered.hex(), ordered.hex().upper():
            yield Form(f"{secret.name}{order}, in hex", _LEAST_ENCODED_RUN), digits.encode()
    for skipped in range(3):
        yield Form(f"{secret.name}, in base64", enough), base64.b64encode(data[skipped:])[:-4]


class Search:
    def __init__(self, secrets: Iterable[Secret]) -> None:
        self._forms: dict[int, Form] = {}
        for secret in secrets:
            for form, data in _forms(secret):
                self._forms = dict.fromkeys(_pieces(data), form) | self._forms
        self._known: dict[tuple[bytes, bytes], list[tuple[int, Form]]] = {}
        self._in_fixed: dict[int, tuple[Pages, dict[range, str]]] = {}

    def _in_page(self, page: bytes, following: bytes) -> list[tuple[int, Form]]:
        if (page, following) not in self._known:
            found = self._known[page, following] = []
            for shift in range(PIECE):
                words = memoryview(page + following)[shift : shift + PAGE].cast("Q")
                if not self._forms.keys().isdisjoint(words):
                    found += [
                        (shift + PIECE * at, self._forms[w])
                        for at, w in enumerate(words)
                        if w in self._forms
                    ]
        return self._known[page, following]

    def _in_pages(self, pages: Pages) -> dict[range, str]:
        covered = defaultdict(list)
        for address, page in pages.items() if self._forms else ():
            for at, form in self._in_page(page, pages.get(address + PAGE, ZEROS)[:PIECE]):
                covered[form].append(range(address + at, address + at + PIECE))
        return {
            run: form.description
            for form, pieces in covered.items()
            for run in joined(pieces)
            if len(run) >= form.least_run
        }

    def copies(self, snapshot: Snapshot) -> dict[range, str]:
        """The addresses of each copy, and what it is a copy of."""
        fixed = snapshot.fixed
        if id(fixed) not in self._in_fixed:
            self._in_fixed[id(fixed)] = fixed, self._in_pages(fixed)
        return self._in_fixed[id(fixed)][1] | self._in_pages(snapshot.pages)

    def copies_in(self, data: bytes, start: int) -> dict[range, str]:
        """For a part of something too large to remember."""
        pages = ((at, data[at : at + PAGE].ljust(PAGE, b"\0")) for at in range(0, len(data), PAGE))
        found = self._in_pages({start + at: page for at, page in pages if page != ZEROS})
        self._known.clear()
        return found

    def is_in(self, data: bytes) -> bool:
        shifted = (data[shift:] + bytes(PIECE) for shift in range(PIECE))
        words = (memoryview(each)[: len(each) // PIECE * PIECE].cast("Q") for each in shifted)
        return not all(map(self._forms.keys().isdisjoint, words))
