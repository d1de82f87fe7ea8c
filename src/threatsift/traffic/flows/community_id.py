"""The Community ID of a TCP or UDP flow (version 1, seed 0), by which Zeek, Suricata and Wireshark find it."""

import base64
import hashlib
import struct

from threatsift.traffic.addresses import make_address

Endpoint = tuple[int, int, int]


def compute_community_id(one: Endpoint, other: Endpoint, protocol: int) -> str:
    """Compute the id of a flow. Each end is the two halves of its address, and its port."""
    (first, first_port), (second, second_port) = sorted((make_address(*end[:2]).packed, end[2]) for end in (one, other))
    flow = bytes(2) + first + second + struct.pack(">BxHH", protocol, first_port, second_port)
    return "1:" + base64.b64encode(hashlib.sha1(flow, usedforsecurity=False).digest()).decode()
