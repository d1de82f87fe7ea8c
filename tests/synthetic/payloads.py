"""DNS, HTTP and TLS messages."""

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
RESPONSE = b"HTTP/1.1 200 OK\r\nContent-Type: image/png\r\nContent-Length: 4\r\n\r\nMZ\x90\0"


def sized(content, width):
    return len(content).to_bytes(width) + content


def codes(listed):
    return bytes.fromhex(listed.replace(",", ""))


def record(content):
    return b"\x16\3\3" + sized(content, 2)


def hello_of(ciphers, extensions):
    """`extensions` maps each code to its content."""
    listed = b"".join(code.to_bytes(2) + sized(content, 2) for code, content in extensions.items())
    return record(b"\1" + sized(b"\3\3" + bytes(33) + sized(codes(ciphers), 2) + b"\1\0" + sized(listed, 2), 3))


def der(tag, *parts):
    return bytes([tag, 0x82]) + sized(b"".join(parts), 2)


def _name(**attributes):
    identifiers = {"C": b"\x55\4\6", "O": b"\x55\4\x0a", "CN": b"\x55\4\3"}
    pairs = (der(0x30, der(6, identifiers[key]), der(12, text.encode())) for key, text in attributes.items())
    return der(0x30, *(der(0x31, pair) for pair in pairs))


CERTIFICATE = der(
    0x30,
    der(
        0x30,
        der(0xA0, der(2, b"\2")) + der(2, b"\7") + der(0x30),
        _name(CN="Example CA"),
        der(0x30, der(0x17, b"990101000000Z"), der(0x18, b"20500101000000Z")),
        _name(C="DE", O="Müller, Inc.", CN="www.example.org"),
        der(0x30, bytes(40)),
    ),
)
SERVER_HELLO = b"\2" + sized(b"\3\3" + bytes(33) + b"\0\x2f\0", 3)
CHAIN = b"\x0b" + sized(sized(sized(CERTIFICATE, 3) + sized(der(0x30), 3), 3), 3)
