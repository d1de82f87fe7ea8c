"""Messages that name a server."""

import ssl
import struct
from contextlib import suppress


def client_hello(name):
    incoming, outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
    with suppress(ssl.SSLWantReadError):
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).wrap_bio(incoming, outgoing, server_hostname=name).do_handshake()
    return outgoing.read()


ANSWER = (
    struct.pack(">6H", 1, 0x8180, 1, 2, 0, 0) + b"\x03WWW\x07example\x03org\0\0\1\0\1"
    + b"\xc0\x0c" + struct.pack(">HHIH", 5, 1, 60, 2) + b"\xc0\x10"
    + b"\xc0\x10" + struct.pack(">HHIH", 1, 1, 60, 4) + bytes([192, 0, 2, 7])
)  # fmt: skip
REQUEST = b"GET / HTTP/1.1\r\nHOST: www.example.org:8080\r\n\r\n"
