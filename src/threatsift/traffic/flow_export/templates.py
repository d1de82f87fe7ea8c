"""Templates of NetFlow v9 and IPFIX, reduced to the fields that are read. NetFlow v5 is one fixed template."""

import struct
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from threatsift._util.arrays import Array

# What a field is for.
(
    SKIPPED, SRC_V4, DST_V4, SRC_V6, DST_V6, SRC_PORT, DST_PORT, PROTOCOL, FLAGS, ICMP_TYPE_AND_CODE, ICMP_TYPE,
    PACKETS, BYTES, BWD_PACKETS, BWD_BYTES, BWD_FLAGS, START, END, DURATION_MS, BOOT_MS,
    SAMPLER, INTERVAL, SELECTED, PASSED_OVER, SAMPLE_SIZE, POPULATION, FRAME, FRAME_BYTES,
    IP_FRAME, PROBABILITY, IN_INTERFACE, OUT_INTERFACE, FIREWALL_EVENT, ROLES,
) = range(34)  # fmt: skip
# How a time or a fraction is written, or that a count is a running total or leaves out the headers.
SECONDS, MILLISECONDS, NTP, UPTIME_MS, BEFORE_EXPORT_US, TOTAL, PAYLOAD, SHORT_FLOAT = range(8)
VARIABLE = 65_535
MAX_FIELDS = 512

# RFC 5103 puts the reverse direction of each element under this enterprise's number.
_REVERSE = 29_305 << 16
# The elements of IANA's IPFIX registry that can fill each role, the best first. NetFlow v9 shares the numbers.
_ELEMENTS = {
    SRC_V4: (8,), DST_V4: (12,), SRC_V6: (27,), DST_V6: (28,), PROTOCOL: (4,), FLAGS: (6,),
    SRC_PORT: (7, 180, 182), DST_PORT: (11, 181, 183), ICMP_TYPE_AND_CODE: (32, 139), ICMP_TYPE: (176, 178),
    PACKETS: (2, 298, 86, 24), BYTES: (1, 231, 85, 23, 352),
    BWD_PACKETS: (_REVERSE | 2, 299, _REVERSE | 86), BWD_BYTES: (_REVERSE | 1, 232, _REVERSE | 85),
    BWD_FLAGS: (_REVERSE | 6,),
    START: (152, 154, 156, 158, 150, 22), END: (153, 155, 157, 159, 151, 21, 323, 322),
    DURATION_MS: (161,), BOOT_MS: (160,),
    SAMPLER: (48, 302), INTERVAL: (34, 50), SELECTED: (305,), PASSED_OVER: (306,), SAMPLE_SIZE: (309,),
    POPULATION: (310,), FRAME: (315,), FRAME_BYTES: (312,), IP_FRAME: (313,), PROBABILITY: (311,),
    IN_INTERFACE: (10,), OUT_INTERFACE: (14,), FIREWALL_EVENT: (233, 40_005),
}  # fmt: skip
_UNITS = {
    **dict.fromkeys((152, 153, 323), MILLISECONDS), **dict.fromkeys((154, 155, 156, 157), NTP),
    **dict.fromkeys((21, 22), UPTIME_MS), **dict.fromkeys((158, 159), BEFORE_EXPORT_US),
    **dict.fromkeys((85, 86, _REVERSE | 85, _REVERSE | 86), TOTAL), **dict.fromkeys((231, 232), PAYLOAD),
}  # fmt: skip
_LENGTHS = {
    SRC_V4: (4,), DST_V4: (4,), SRC_V6: (16,), DST_V6: (16,), PROBABILITY: (4, 8),
    **dict.fromkeys((FRAME, IP_FRAME), range(1, VARIABLE + 1)),
}  # fmt: skip
# The scopes of NetFlow v9 are numbered apart from its fields. Only that of an interface is read.
_SCOPES = {2: 10}
_PAIR = struct.Struct(">HH")


class MalformedError(Exception):
    """The lengths in a datagram contradict each other."""


class Template(NamedTuple):
    """The layout of one kind of record."""

    # A row for each field: its length, its role, and its unit.
    fields: Array
    least_bytes: int
    is_variable: bool
    has_addresses: bool
    is_options: bool
    # The sender's port, which tells the sessions of one address apart.
    port: int = 0


def build_template(elements: Sequence[tuple[int, int]], is_options: bool = False) -> Template:
    """Build a template from the number and the length of each field."""
    roles: dict[int, int] = {}
    first = {element: position for position, (element, length) in reversed(list(enumerate(elements))) if length}
    for role, wanted in _ELEMENTS.items():
        positions = (first[element] for element in wanted if element in first)
        fitting = [each for each in positions if elements[each][1] in _LENGTHS.get(role, range(1, 9))]
        if fitting:
            roles[fitting[0]] = role
    fields: list[list[int]] = []
    for position, (element, length) in enumerate(elements):
        role = roles.get(position, SKIPPED)
        if role == SKIPPED and fields and fields[-1][1] == SKIPPED and fields[-1][0] + length < VARIABLE:
            fields[-1][0] += length
        elif length:
            fields.append([length, role, SHORT_FLOAT if (role, length) == (PROBABILITY, 4) else _UNITS.get(element, 0)])
    if not fields:
        raise MalformedError
    lengths, held = [field[0] for field in fields], set(roles.values())
    return Template(
        np.array(fields, np.uint16),
        least_bytes=sum(1 if length == VARIABLE else length for length in lengths),
        is_variable=VARIABLE in lengths,
        has_addresses=any(needed <= held for needed in ({SRC_V4, DST_V4}, {SRC_V6, DST_V6}, {FRAME}, {IP_FRAME})),
        is_options=is_options,
    )


NETFLOW_5 = build_template(
    [(8, 4), (12, 4), (0, 8), (2, 4), (1, 4), (22, 4), (21, 4), (7, 2), (11, 2), (0, 1), (6, 1), (4, 1), (0, 9)]
)


def read_templates(body: bytes, is_ipfix: bool, is_options: bool) -> Iterator[tuple[int, Template]]:
    """Read the templates of one set, each with its id. Withdrawals are passed over, as RFC 7011 asks of UDP."""
    at = 0
    try:
        while at + 4 < len(body):
            identifier, count = _PAIR.unpack_from(body, at)
            at, scopes = at + 4, 0
            if is_options and not is_ipfix and identifier:
                scopes, count = count // 4, (count + int.from_bytes(body[at : at + 2])) // 4
            if not count:
                continue
            if identifier < 256 or count > MAX_FIELDS:
                raise MalformedError
            at += 2 * is_options
            elements = []
            for position in range(count):
                element, length = _PAIR.unpack_from(body, at)
                at += 4
                if is_ipfix and element & 0x8000:
                    element = struct.unpack_from(">I", body, at)[0] << 16 | element & 0x7FFF
                    at += 4
                elements.append((element if position >= scopes else _SCOPES.get(element, 0), length))
            yield identifier, build_template(elements, is_options)
    except struct.error:
        raise MalformedError from None
