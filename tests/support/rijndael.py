"""Enough of Rijndael, with 256-bit blocks and keys, to know what ccrypt's secrets look like."""

import functools


def _times(left, right):
    product = 0
    for bit in range(8):
        product ^= left * (right >> bit & 1)
        left = left << 1 ^ 0x11B * (left >> 7)
    return product


@functools.cache
def _substitute(byte):
    inverse = next((other for other in range(256) if _times(byte, other) == 1), 0)
    spread = inverse ^ inverse << 1 ^ inverse << 2 ^ inverse << 3 ^ inverse << 4
    return (spread ^ spread >> 8 ^ 0x63) & 255


def _xor(left, right):
    return bytes(a ^ b for a, b in zip(left, right, strict=True))


def schedule(key):
    expanded, constant = bytes(key), 1
    while len(expanded) < 15 * 32:
        word = expanded[-4:]
        if len(expanded) % 16 == 0:
            word = bytes(map(_substitute, word))
        if len(expanded) % 32 == 0:
            word = bytes([word[1] ^ constant, *word[2:], word[0]])
            constant = _times(constant, 2)
        expanded += _xor(expanded[-32:-28], word)
    return expanded


def encrypt(block, round_keys):
    for at in range(0, 14 * 32, 32):
        block = _xor(block, round_keys[at : at + 32])
        block = [_substitute(block[(i + 4 * (0, 1, 3, 4)[i % 4]) % 32]) for i in range(32)]
        if at < 13 * 32:
            rows = [[block[i // 4 * 4 + (i + k) % 4] for k in range(4)] for i in range(32)]
            block = [_times(a, 2) ^ _times(b, 3) ^ c ^ d for a, b, c, d in rows]
    return _xor(block, round_keys[-32:])


def ccrypt_schedules(passphrase):
    """For a passphrase of at most 32 bytes: the schedule that hashes it, and the cipher's own."""
    hashing = schedule(passphrase.ljust(32, b"\0"))
    return hashing, schedule(encrypt(bytes(32), hashing))
