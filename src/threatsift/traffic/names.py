"""The names of servers, from DNS answers, TLS greetings and HTTP requests, where a capture has payloads."""

import re
import struct
from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from threatsift._util.arrays import Array
from threatsift._util.kernels import int64, parser
from threatsift.traffic.decoding import DECODED
from threatsift.traffic.packets import IPV4_PREFIX, TCP, UDP, WHOLE

Address = tuple[int, int]
Naming = tuple[Address, Address, str]
_HOST_NAME = re.compile(rb"(?=.*[a-z])[a-z0-9_-]{1,63}(\.[a-z0-9_-]{1,63}){0,15}")
_HOST_HEADER = re.compile(rb"\r\nhost:[ \t]*([^\s:]{1,253})(:\d+)?[ \t]*\r\n")
_METHODS = tuple(int.from_bytes(method) for method in (b"GET ", b"POST", b"PUT ", b"HEAD"))


def namings(data: Array, frames: Array, outcomes: Array, packets: Array) -> tuple[Naming, ...]:
    found = np.empty((len(frames), 3), np.int64)
    found = found[: _find_named(data, frames, outcomes, packets, found)]
    ends = packets[found[:, 0]][["src_high", "src_low", "dst_high", "dst_low", "protocol"]].tolist()
    named: dict[Naming, None] = {}
    for (*halves, protocol), (_, start, end) in zip(ends, found.tolist(), strict=True):
        source, destination, payload = (halves[0], halves[1]), (halves[2], halves[3]), data[start:end].tobytes()
        with suppress(IndexError, struct.error):  # cut short, or not what it seemed
            if protocol == UDP:
                for server, name in dns_answers(payload):
                    named[destination, server, name] = None
            elif name := tls_name(payload) if payload[0] == 0x16 else http_host(payload):
                named[source, destination, name] = None
    return tuple(named)


def dns_answers(message: bytes) -> Iterator[tuple[Address, str]]:
    """Each address in the answer, with the name that was asked for."""
    questions, answers = struct.unpack_from(">HH", message, 4)
    labels, at = [], 12
    while 0 < message[at] < 64:
        labels.append(message[at + 1 : at + 1 + message[at]])
        at += 1 + message[at]
    name, at = _checked(b".".join(labels)), at + 5
    for _ in range(min(answers, 32) if name and questions == 1 else 0):
        while 0 < message[at] < 64:
            at += 1 + message[at]
        at += 2 if message[at] else 1
        kind, length = struct.unpack_from(">H6xH", message, at)
        if (kind, length) == (1, 4):
            yield (0, IPV4_PREFIX | struct.unpack_from(">I", message, at + 10)[0]), name
        elif (kind, length) == (28, 16):
            yield struct.unpack_from(">QQ", message, at + 10), name
        at += 10 + length


def tls_name(record: bytes) -> str:
    at = 44 + record[43]  # past the session id
    at += 2 + struct.unpack_from(">H", record, at)[0]  # the cipher suites
    at += 1 + record[at] + 2  # the compression methods, and the length of the extensions
    while True:
        kind, length = struct.unpack_from(">HH", record, at)
        if kind == 0:
            return _checked(record[at + 9 : at + 4 + length]) if at + 4 + length <= len(record) else ""
        at += 4 + length


def http_host(request: bytes) -> str:
    header = _HOST_HEADER.search(request[:4096].lower())
    return _checked(header[1]) if header else ""


def _checked(name: bytes) -> str:
    name = name[:254].lower().removesuffix(b".")
    return name.decode() if _HOST_NAME.fullmatch(name) else ""


@parser
def _find_named(data: Array, frames: Array, outcomes: Array, packets: Array, found: Array) -> int:
    """Note the packet, start and end of each payload that begins like a message with a name."""
    count, number = 0, -1
    for position in range(len(frames)):
        if outcomes[position] != DECODED:
            continue
        number += 1
        packet = packets[number]
        at = int64(packet.payload_at)
        end = min(at + int64(packet.payload_bytes), int64(frames[position].at) + int64(frames[position].captured_bytes))
        if end - at < 24 or packet.fragment != WHOLE:
            continue
        word = int64(data[at]) << 24 | int64(data[at + 1]) << 16 | int64(data[at + 2]) << 8 | int64(data[at + 3])
        is_answer = packet.protocol == UDP and packet.src_port == 53 and word & 0x800F == 0x8000 and end - at <= 768
        is_greeting = word >> 16 == 0x1603 and data[at + 5] == 1
        if is_answer or (packet.protocol == TCP and (is_greeting or word in _METHODS)):
            found[count, 0], found[count, 1], found[count, 2] = number, at, end
            count += 1
    return count
