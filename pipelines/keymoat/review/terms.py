"""The reasons that the audit relations give, in words."""

RELEASES = {
    "mxor_tag": "it is tagged mxor, as plaintext or ciphertext",
    "public_tag": "it is tagged public",
    "cancelled": "every secret stored in it is mixed with a message, and it feeds no cipher again",
    "length": "only a length is taken from a secret there",
    "verdict": "only a verdict is taken from a secret there",
    "emitted": "the program writes it out",
    "bookkeeping": "it is what an allocator keeps beside a block",
    "granted_library": "the link grants that library access to secrets",
    "caller_memory": "it is memory that outside code must read",
    "unmodelled_call": "a secret is allowed to reach code with no model there",
}

MEETINGS = {
    "mixed": "data of '{domain}' and of '{other}' is combined here, in {function}",
    "shared": "'{name}' holds data of both '{domain}' and '{other}'",
    "derived": "'{name}' starts '{domain}', from data of '{other}'",
}
