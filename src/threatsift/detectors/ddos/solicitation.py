"""Finding the slices that their receiver did not ask for, and the vector that each would belong to.

A slice is read in the light of its conversation: in its own second, the second before and the half
second after. The reach is fixed, so the answer does not depend on how the input was cut up.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from threatsift._util.arrays import Array
from threatsift._util.kernels import (
    empty_table,
    endpoint_hash,
    find_slot,
    fingerprint,
    int64,
    kernel,
    mix,
    random_seed,
    step,
)
from threatsift.detectors.ddos import vectors
from threatsift.detectors.ddos.refusals import refusals
from threatsift.detectors.ddos.thinning import sample_weights, source_hashes
from threatsift.detectors.ddos.vectors import IS_SERVICE, IS_SESSION
from threatsift.traffic.packets import GRE, UDP
from threatsift.traffic.records import select, to_frame
from threatsift.traffic.windows import (
    ACCEPTS,
    CARRIES,
    FRAGMENT,
    ICMP_ANSWER,
    NO_FLAGS_KNOWN,
    ODD_FLAGS,
    OPENS,
    PING,
    RESETS,
    TICK_US,
)

SECOND_US = 1_000_000
_STREAM_PACKETS = 10
# Every busy host gets strays: late replies, failed handshakes. They must weigh this much against
# the solicited traffic of the same vector to count at all.
_LEAST_STRAY_RATIO = 0.4
_QUIET_PACKETS_PER_S = 3
_BLOCK_COUNTERS = 1 << 18

# `early` is the first half of the second. Index 0 and 1 are the conversation's two directions.
_TALK = np.dtype(
    [
        ("key", "u8"),
        ("kinds", "u2", 2),
        ("early_kinds", "u2", 2),
        ("packets", "u2", 2),
        ("early_packets", "u2", 2),
    ]
)
_LOAD = np.dtype([("key", "u8"), ("position", "u4"), ("packets", "f4")])
_SHARE = np.dtype([("key", "u8"), ("unsolicited", "f4"), ("solicited", "f4"), ("early", "f4"), ("answers", "f4")])
_VERDICT = np.dtype(
    [
        ("conversation", "u8"),
        ("receiver", "u8"),
        ("vector", "u4"),
        ("slot", "u4"),  # in the table of the latest pass
        ("unsolicited_share", "f4"),
        ("load", "f4"),
        ("side", "u1"),
        ("unsolicited", "?"),
        ("answered", "?"),
        ("two_way", "?"),
        ("in_session", "?"),
        ("suspect", "?"),
    ],
    align=True,
)


@dataclass(frozen=True)
class Evidence:
    """`suspects` has each unsolicited slice and its `position`; `loads` has what each address got per second."""

    suspects: pl.DataFrame
    loads: pl.DataFrame


def gather_evidence(slices: Array, due: Array, least_packets_per_s: float) -> Evidence:
    """Examine the slices marked `due`, with all the others as their context."""
    seed = random_seed()
    verdicts = np.empty(len(slices), _VERDICT)
    talks = empty_table(len(slices), _TALK)
    _hash_slices(slices, seed, verdicts)
    _record_talks(slices, verdicts, talks)
    _classify(slices, verdicts, talks, vectors.PORT_TRAITS)
    del talks
    verdicts["unsolicited"][refusals(slices, verdicts["unsolicited"], seed)] = False
    loads = empty_table(len(slices), _LOAD)
    _record_loads(slices, due, verdicts, loads)
    counters, hot = np.zeros(_BLOCK_COUNTERS, np.float32), np.zeros(_BLOCK_COUNTERS, np.bool_)
    count = _mark_busy_blocks(slices, verdicts, seed, least_packets_per_s, counters, hot)
    if count:
        extra = int(np.count_nonzero(verdicts["answered"]) + np.count_nonzero(slices["is_flow"]))
        _weigh_strays(slices, verdicts, loads, empty_table(count + extra, _SHARE), vectors.PORT_TRAITS)
    suspect = np.flatnonzero(verdicts["suspect"] & due)
    sources = source_hashes(slices["src_high"][suspect], slices["src_low"][suspect])
    weights = sample_weights(verdicts["slot"][suspect], sources, slices["packets"][suspect])
    suspect, sources, weights = (column[weights > 0] for column in (suspect, sources, weights))
    facts = to_frame(select(verdicts, suspect), ("conversation", "vector", "unsolicited_share", "load", "two_way"))
    loads = select(loads, loads["packets"] >= _QUIET_PACKETS_PER_S)
    receivers = to_frame(select(slices, loads["position"]), ("dst_high", "dst_low", "first_us"))
    facts = facts.with_columns(source=sources, weight=weights, position=suspect)
    return Evidence(
        suspects=to_frame(select(slices, suspect)).hstack(facts),
        loads=receivers.select("dst_high", "dst_low", second=pl.col("first_us") // SECOND_US).with_columns(
            packets=np.ascontiguousarray(loads["packets"])
        ),
    )


@step
def _second(flow_slice: Any) -> Any:
    return flow_slice.first_us // SECOND_US


@step
def _is_early(flow_slice: Any) -> Any:
    return flow_slice.first_us % SECOND_US < TICK_US


@step
def _rate(flow_slice: Any) -> Any:
    return flow_slice.packets * (SECOND_US / max(flow_slice.last_us - flow_slice.first_us, SECOND_US))


@kernel
def _hash_slices(slices: Array, seed: Any, verdicts: Array) -> None:
    for number in range(len(slices)):
        flow_slice, verdict = slices[number], verdicts[number]
        verdict.receiver = mix(mix(seed, flow_slice.dst_high), flow_slice.dst_low)
        source = endpoint_hash(seed, flow_slice.src_high, flow_slice.src_low, flow_slice.src_port)
        destination = mix(verdict.receiver, flow_slice.dst_port)
        verdict.conversation, verdict.side = mix(source + destination, flow_slice.protocol), source < destination


@kernel
def _record_talks(slices: Array, verdicts: Array, talks: Array) -> None:
    for number in range(len(slices)):
        flow_slice, verdict = slices[number], verdicts[number]
        key = fingerprint(verdict.conversation, _second(flow_slice))
        verdict.slot = find_slot(talks, key)
        talk, side = talks[verdict.slot], verdict.side
        talk.key = key
        talk.kinds[side] |= flow_slice.kind
        talk.packets[side] = min(talk.packets[side] + flow_slice.packets, 65535)
        if _is_early(flow_slice):
            talk.early_kinds[side] |= flow_slice.kind
            talk.early_packets[side] = min(talk.early_packets[side] + flow_slice.packets, 65535)


@step
def _is_solicited(flow_slice: Any, sent: int, replied: int, packets: int) -> Any:
    """`sent` and `replied` are the kinds seen in the slice's direction and against it.

    Each test also works where only one direction was captured, as far as that is possible.
    """
    if flow_slice.kind & OPENS:
        return (sent & CARRIES) != 0
    if flow_slice.kind == ACCEPTS:
        return ((replied & OPENS) | (sent & CARRIES)) != 0
    if flow_slice.kind == RESETS:
        return replied != 0 or sent & (OPENS | CARRIES) != 0
    if flow_slice.kind == CARRIES:
        return sent & (OPENS | ACCEPTS) != 0 or replied & ~RESETS != 0 or (packets > 2 and replied == 0)
    if flow_slice.kind == ODD_FLAGS:
        return (sent | replied) & CARRIES != 0
    if flow_slice.kind == NO_FLAGS_KNOWN:
        return replied != 0 or packets > 3 or flow_slice.largest_bytes > 80
    return replied != 0 and flow_slice.kind != PING


@step
def _vector(flow_slice: Any, is_stream: Any, traits: Array) -> Any:
    kind = flow_slice.kind
    if kind & (OPENS | ACCEPTS | CARRIES | RESETS):
        return (
            vectors.SYN
            if kind & OPENS
            else vectors.SYN_ACK
            if kind == ACCEPTS
            else vectors.ACK
            if kind == CARRIES
            else vectors.RST
        )
    if kind & (ODD_FLAGS | NO_FLAGS_KNOWN):
        return vectors.ODD_TCP
    if kind & (FRAGMENT | PING | ICMP_ANSWER):
        return vectors.FRAGMENT if kind == FRAGMENT else vectors.ICMP
    if flow_slice.protocol != UDP:
        return vectors.NONE if is_stream and flow_slice.protocol != GRE else vectors.OTHER_IP
    source = traits[flow_slice.src_port]
    # NTP, SIP and IKE clients send their requests from the service's own port.
    is_request = flow_slice.src_port == flow_slice.dst_port and flow_slice.largest_bytes < 400
    if source & IS_SERVICE and not is_request and not (is_stream and source & IS_SESSION):
        return vectors.AMPLIFICATION + flow_slice.src_port
    return vectors.UDP_STREAM if is_stream else vectors.UDP


@step
def _is_group_address(high: Any, low: Any) -> Any:
    if high == 0 and low >> np.uint64(32) == 0xFFFF:
        return low & np.uint64(0xFFFFFFFF) >= 0xE0000000
    return high >> np.uint64(56) == 0xFF


@kernel
def _classify(slices: Array, verdicts: Array, talks: Array, traits: Array) -> None:
    for number in range(len(slices)):
        flow_slice, verdict = slices[number], verdicts[number]
        side, talk = verdict.side, talks[verdict.slot]
        sent, replied, packets = (
            int64(talk.kinds[side]),
            int64(talk.kinds[1 - side]),
            int64(talk.packets[side]),
        )
        if not (replied and _is_solicited(flow_slice, sent, replied, packets)):
            before = talks[find_slot(talks, fingerprint(verdict.conversation, _second(flow_slice) - 1))]
            after = talks[find_slot(talks, fingerprint(verdict.conversation, _second(flow_slice) + 1))]
            sent |= before.kinds[side] | after.early_kinds[side]
            replied |= before.kinds[1 - side] | after.early_kinds[1 - side]
            packets += int64(before.packets[side]) + int64(after.early_packets[side])
        is_stream = packets >= _STREAM_PACKETS
        verdict.vector = _vector(flow_slice, is_stream, traits)
        verdict.answered = replied != 0
        verdict.in_session = is_stream and (traits[flow_slice.src_port] | traits[flow_slice.dst_port]) & IS_SESSION != 0
        verdict.unsolicited = not (
            _is_solicited(flow_slice, sent, replied, packets)
            or verdict.vector == vectors.NONE
            or _is_group_address(flow_slice.dst_high, flow_slice.dst_low)
        )


@kernel
def _record_loads(slices: Array, due: Array, verdicts: Array, loads: Array) -> None:
    for number in range(len(slices)):
        if due[number]:
            key = fingerprint(verdicts[number].receiver, _second(slices[number]))
            verdicts[number].slot = find_slot(loads, key)
            load = loads[verdicts[number].slot]
            load.key, load.position = key, number
            load.packets += _rate(slices[number])


@step
def _block_hash(flow_slice: Any, seed: Any) -> Any:
    """Of the /16 or /48 that the slice goes to, which is the widest prefix that is judged."""
    return mix(seed, (flow_slice.dst_high if flow_slice.dst_high else flow_slice.dst_low) >> np.uint64(16))


@kernel
def _mark_busy_blocks(slices: Array, verdicts: Array, seed: Any, least: float, counters: Array, hot: Array) -> int:
    """Mark as suspect all slices to blocks that get enough unsolicited packets in some second.

    Counters are shared by whatever collides, which can only mark too much.
    """
    mask = np.uint64(len(counters) - 1)
    for number in range(len(slices)):
        if verdicts[number].unsolicited:
            block = _block_hash(slices[number], seed)
            counter = mix(block, _second(slices[number])) & mask
            counters[counter] += slices[number].packets
            if counters[counter] >= least:
                hot[block & mask] = True
    count = 0
    for number in range(len(slices)):
        verdicts[number].suspect = hot[_block_hash(slices[number], seed) & mask]
        count += verdicts[number].suspect
    return count


@step
def _share(shares: Array, receiver: Any, vector: int, second: int, create: bool) -> Any:
    key = fingerprint(receiver, int64(second) << 17 | vector)
    share = shares[find_slot(shares, key)]
    if create:
        share.key = key
    return share


@kernel
def _weigh_strays(slices: Array, verdicts: Array, loads: Array, shares: Array, traits: Array) -> None:
    """Leave as suspect the unsolicited slices that are more than a busy receiver's strays."""
    for number in range(len(slices)):
        flow_slice, verdict = slices[number], verdicts[number]
        if not verdict.suspect:
            continue
        second, rate, vector = _second(flow_slice), _rate(flow_slice), int64(verdict.vector)
        if verdict.answered:
            _share(shares, verdict.receiver, vectors.NONE, second, True).answers = 1
        if flow_slice.kind == OPENS | CARRIES:  # a whole logged connection: one SYN, and the rest ACKs
            _share(shares, verdict.receiver, vectors.ACK, second, True).solicited += rate
            rate = 1.0
        is_ordinary = not verdict.unsolicited
        if vector == vectors.UDP_STREAM and verdict.in_session:
            # Sessions come with short exchanges on the same ports, which they must outweigh.
            is_service = traits[flow_slice.src_port] & IS_SERVICE
            vector, is_ordinary = (
                (vectors.AMPLIFICATION + flow_slice.src_port if is_service else vectors.UDP),
                True,
            )
        share = _share(shares, verdict.receiver, vector, second, True)
        if is_ordinary:
            share.solicited += rate
            share.early += rate * _is_early(flow_slice)
        else:
            share.unsolicited += rate
    for number in range(len(slices)):
        flow_slice, verdict = slices[number], verdicts[number]
        verdict.suspect &= verdict.unsolicited
        if not verdict.suspect:
            continue
        second, vector = _second(flow_slice), int64(verdict.vector)
        share = _share(shares, verdict.receiver, vector, second, False)
        before = _share(shares, verdict.receiver, vector, second - 1, False).solicited
        after = 2 * _share(shares, verdict.receiver, vector, second + 1, False).early
        is_stream = vector == vectors.UDP_STREAM
        verdict.suspect = is_stream or share.unsolicited >= _LEAST_STRAY_RATIO * max(share.solicited, before, after)
        verdict.unsolicited_share = 1 if is_stream else share.unsolicited / (share.unsolicited + share.solicited)
        verdict.two_way = _share(shares, verdict.receiver, vectors.NONE, second, False).answers > 0
        verdict.load = loads[verdict.slot].packets
        verdict.slot = find_slot(shares, share.key)
