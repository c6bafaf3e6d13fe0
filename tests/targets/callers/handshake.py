"""Both ends of a TLS connection on Python's `ssl`. Prints a line, and waits for input."""

import hashlib
import ssl
import sys
from contextlib import suppress

servers = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
servers.load_cert_chain("certificate.pem", "locked.pem", password=lambda: "test")
clients = ssl.create_default_context(cafile="certificate.pem")
up, down = ssl.MemoryBIO(), ssl.MemoryBIO()
server = servers.wrap_bio(up, down, server_side=True)
client = clients.wrap_bio(down, up, server_hostname="localhost")
for end in [client, server] * 2:
    with suppress(ssl.SSLWantReadError):
        end.do_handshake()
client.write(hashlib.pbkdf2_hmac("sha256", b"password", b"salt", 10))
print(ssl.OPENSSL_VERSION, client.getpeercert()["subject"], server.read().hex(), flush=True)
sys.stdin.read()
