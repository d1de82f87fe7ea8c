"""ICMP errors that a host brought on itself, such as the port-unreachables that answer its own UDP.

An error shares no ports with what it refuses, and logs do not quote the refused packet. So errors are
matched by their two addresses, and by number: a peer may refuse as many packets as the host sent to it.
"""

from typing import Any

import numpy as np

from threatsift._util.arrays import Array
from threatsift._util.kernels import find_slot, fingerprint, kernel, make_hash_table, mix, step
from threatsift.traffic.flows.slices import DATAGRAM, ICMP_ANSWER, OPENS, PING, TICK_US

_PAIR = np.dtype([("key", "u8"), ("errors", "i8"), ("sent", "i8")])


def find_refusals(slices: Array, unsolicited: Array, seed: Any) -> Array:
    """Return the positions of the unsolicited slices that only refuse what their receiver sent."""
    errors = np.flatnonzero(slices["kind"] & (ICMP_ANSWER | PING))
    # A logged flow does not tell an error from a ping.
    errors = errors[unsolicited[errors] & ((slices["kind"][errors] == ICMP_ANSWER) | (slices["is_flow"][errors] == 1))]
    is_refusal = np.zeros(len(errors), np.bool_)
    if len(errors):
        _match(slices, errors, seed, make_hash_table(len(errors), _PAIR), is_refusal)
    return np.compress(is_refusal, errors)


@step
def _hash_pair(flow_slice: Any, seed: Any, is_error: bool, ticks_later: int) -> Any:
    """Hash the host that may be refused, its peer and the second."""
    source = mix(mix(seed, flow_slice.src_high), flow_slice.src_low)
    destination = mix(mix(seed, flow_slice.dst_high), flow_slice.dst_low)
    host, peer = (destination, source) if is_error else (source, destination)
    return fingerprint(mix(mix(host, 1), peer), (flow_slice.first_us // TICK_US + ticks_later) // 2)


@kernel
def _match(slices: Array, errors: Array, seed: Any, pairs: Array, is_refusal: Array) -> None:
    for position in errors:
        key = _hash_pair(slices[position], seed, True, 0)
        pair = pairs[find_slot(pairs, key)]
        pair.key = key
        pair.errors += slices[position].packets
    for flow_slice in slices:
        if flow_slice.kind in (DATAGRAM, OPENS):
            # As in a conversation, a packet counts in its own second and the next; an early one also in the last.
            is_early = flow_slice.first_us // TICK_US % 2 == 0
            for ticks_later in range(-2 if is_early else 0, 3, 2):
                pair = pairs[find_slot(pairs, _hash_pair(flow_slice, seed, False, ticks_later))]
                if pair.key:
                    pair.sent += flow_slice.packets
    for number in range(len(errors)):
        pair = pairs[find_slot(pairs, _hash_pair(slices[errors[number]], seed, True, 0))]
        is_refusal[number] = pair.errors <= pair.sent
