"""Finding the strands that their receiver did not ask for, and the vector that each would belong to.

A strand is read in the light of its conversation: in its own second, the second before and the half
second after. The reach is fixed, so the answer does not depend on how the input was cut up.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from threatsift.arrays import Array
from threatsift.detectors.ddos import vectors
from threatsift.detectors.ddos.sampling import sample_weights, source_hashes
from threatsift.detectors.ddos.vectors import IS_SERVICE, IS_SESSION
from threatsift.kernels import (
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
from threatsift.traffic.packets import UDP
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
_LOAD = np.dtype([("key", "u8"), ("strand", "u4"), ("packets", "f4")])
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
    """`suspects` has a row per unsolicited strand; `loads` has what each address received per second."""

    suspects: pl.DataFrame
    loads: pl.DataFrame


def gather_evidence(strands: Array, due: Array, least_packets_per_s: float) -> Evidence:
    """Examine the strands marked `due`, with all the others as their context."""
    seed = random_seed()
    verdicts = np.empty(len(strands), _VERDICT)
    talks = empty_table(len(strands), _TALK)
    _hash_strands(strands, seed, verdicts)
    _record_talks(strands, verdicts, talks)
    _classify(strands, verdicts, talks, vectors.PORT_TRAITS)
    del talks
    loads = empty_table(len(strands), _LOAD)
    _record_loads(strands, due, verdicts, loads)
    counters, hot = np.zeros(_BLOCK_COUNTERS, np.float32), np.zeros(_BLOCK_COUNTERS, np.bool_)
    count = _mark_busy_blocks(strands, verdicts, seed, least_packets_per_s, counters, hot)
    if count:
        extra = int(np.count_nonzero(verdicts["answered"]) + np.count_nonzero(strands["is_flow"]))
        _weigh_strays(strands, verdicts, loads, empty_table(count + extra, _SHARE), vectors.PORT_TRAITS)
    suspect = np.flatnonzero(verdicts["suspect"] & due)
    sources = source_hashes(strands["src_high"][suspect], strands["src_low"][suspect])
    weights = sample_weights(verdicts["slot"][suspect], sources, strands["packets"][suspect])
    suspect, sources, weights = (column[weights > 0] for column in (suspect, sources, weights))
    facts = to_frame(select(verdicts, suspect), ("conversation", "vector", "unsolicited_share", "load", "two_way"))
    loads = select(loads, loads["packets"] >= _QUIET_PACKETS_PER_S)
    receivers = to_frame(select(strands, loads["strand"]), ("dst_high", "dst_low", "first_us"))
    return Evidence(
        suspects=to_frame(select(strands, suspect)).hstack(facts).with_columns(source=sources, weight=weights),
        loads=receivers.select("dst_high", "dst_low", second=pl.col("first_us") // SECOND_US).with_columns(
            packets=np.ascontiguousarray(loads["packets"])
        ),
    )


@step
def _second(strand: Any) -> Any:
    return strand.first_us // SECOND_US


@step
def _is_early(strand: Any) -> Any:
    return strand.first_us % SECOND_US < TICK_US


@step
def _rate(strand: Any) -> Any:
    return strand.packets * (SECOND_US / max(strand.last_us - strand.first_us, SECOND_US))


@kernel
def _hash_strands(strands: Array, seed: Any, verdicts: Array) -> None:
    for number in range(len(strands)):
        strand, verdict = strands[number], verdicts[number]
        verdict.receiver = mix(mix(seed, strand.dst_high), strand.dst_low)
        source = endpoint_hash(seed, strand.src_high, strand.src_low, strand.src_port)
        destination = mix(verdict.receiver, strand.dst_port)
        verdict.conversation, verdict.side = mix(source + destination, strand.protocol), source < destination


@kernel
def _record_talks(strands: Array, verdicts: Array, talks: Array) -> None:
    for number in range(len(strands)):
        strand, verdict = strands[number], verdicts[number]
        key = fingerprint(verdict.conversation, _second(strand))
        verdict.slot = find_slot(talks, key)
        talk, side = talks[verdict.slot], verdict.side
        talk.key = key
        talk.kinds[side] |= strand.kind
        talk.packets[side] = min(talk.packets[side] + strand.packets, 65535)
        if _is_early(strand):
            talk.early_kinds[side] |= strand.kind
            talk.early_packets[side] = min(talk.early_packets[side] + strand.packets, 65535)


@step
def _is_solicited(strand: Any, sent: int, replied: int, packets: int) -> Any:
    """`sent` and `replied` are the kinds seen in the strand's direction and against it.

    Each test also works where only one direction was captured, as far as that is possible.
    """
    if strand.kind & OPENS:
        return (sent & CARRIES) != 0
    if strand.kind == ACCEPTS:
        return ((replied & OPENS) | (sent & CARRIES)) != 0
    if strand.kind == RESETS:
        return replied != 0 or sent & (OPENS | CARRIES) != 0
    if strand.kind == CARRIES:
        return sent & (OPENS | ACCEPTS) != 0 or replied & ~RESETS != 0 or (packets > 2 and replied == 0)
    if strand.kind == ODD_FLAGS:
        return (sent | replied) & CARRIES != 0
    if strand.kind == NO_FLAGS_KNOWN:
        return replied != 0 or packets > 3 or strand.largest_bytes > 80
    return replied != 0 and strand.kind != PING


@step
def _vector(strand: Any, is_stream: Any, traits: Array) -> Any:
    kind = strand.kind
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
    if strand.protocol != UDP:
        return vectors.NONE if is_stream else vectors.OTHER_IP
    source = traits[strand.src_port]
    # NTP, SIP and IKE clients send their requests from the service's own port.
    is_request = strand.src_port == strand.dst_port and strand.largest_bytes < 400
    if source & IS_SERVICE and not is_request and not (is_stream and source & IS_SESSION):
        return vectors.AMPLIFICATION + strand.src_port
    return vectors.UDP_STREAM if is_stream else vectors.UDP


@step
def _is_group_address(high: Any, low: Any) -> Any:
    if high == 0 and low >> np.uint64(32) == 0xFFFF:
        return low & np.uint64(0xFFFFFFFF) >= 0xE0000000
    return high >> np.uint64(56) == 0xFF


@kernel
def _classify(strands: Array, verdicts: Array, talks: Array, traits: Array) -> None:
    for number in range(len(strands)):
        strand, verdict = strands[number], verdicts[number]
        side, talk = verdict.side, talks[verdict.slot]
        sent, replied, packets = (
            int64(talk.kinds[side]),
            int64(talk.kinds[1 - side]),
            int64(talk.packets[side]),
        )
        if not (replied and _is_solicited(strand, sent, replied, packets)):
            before = talks[find_slot(talks, fingerprint(verdict.conversation, _second(strand) - 1))]
            after = talks[find_slot(talks, fingerprint(verdict.conversation, _second(strand) + 1))]
            sent |= before.kinds[side] | after.early_kinds[side]
            replied |= before.kinds[1 - side] | after.early_kinds[1 - side]
            packets += int64(before.packets[side]) + int64(after.early_packets[side])
        is_stream = packets >= _STREAM_PACKETS
        verdict.vector = _vector(strand, is_stream, traits)
        verdict.answered = replied != 0
        verdict.in_session = is_stream and (traits[strand.src_port] | traits[strand.dst_port]) & IS_SESSION != 0
        verdict.unsolicited = not (
            _is_solicited(strand, sent, replied, packets)
            or verdict.vector == vectors.NONE
            or _is_group_address(strand.dst_high, strand.dst_low)
        )


@kernel
def _record_loads(strands: Array, due: Array, verdicts: Array, loads: Array) -> None:
    for number in range(len(strands)):
        if due[number]:
            key = fingerprint(verdicts[number].receiver, _second(strands[number]))
            verdicts[number].slot = find_slot(loads, key)
            load = loads[verdicts[number].slot]
            load.key, load.strand = key, number
            load.packets += _rate(strands[number])


@step
def _block_hash(strand: Any, seed: Any) -> Any:
    """Of the /16 or /48 that the strand goes to, which is the widest prefix that is judged."""
    return mix(seed, (strand.dst_high if strand.dst_high else strand.dst_low) >> np.uint64(16))


@kernel
def _mark_busy_blocks(strands: Array, verdicts: Array, seed: Any, least: float, counters: Array, hot: Array) -> int:
    """Mark as suspect all strands to blocks that get enough unsolicited packets in some second.

    Counters are shared by whatever collides, which can only mark too much.
    """
    mask = np.uint64(len(counters) - 1)
    for number in range(len(strands)):
        if verdicts[number].unsolicited:
            block = _block_hash(strands[number], seed)
            counter = mix(block, _second(strands[number])) & mask
            counters[counter] += strands[number].packets
            if counters[counter] >= least:
                hot[block & mask] = True
    count = 0
    for number in range(len(strands)):
        verdicts[number].suspect = hot[_block_hash(strands[number], seed) & mask]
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
def _weigh_strays(strands: Array, verdicts: Array, loads: Array, shares: Array, traits: Array) -> None:
    """Leave as suspect the unsolicited strands that are more than a busy receiver's strays."""
    for number in range(len(strands)):
        strand, verdict = strands[number], verdicts[number]
        if not verdict.suspect:
            continue
        second, rate, vector = _second(strand), _rate(strand), int64(verdict.vector)
        if verdict.answered:
            _share(shares, verdict.receiver, vectors.NONE, second, True).answers = 1
        if strand.kind == OPENS | CARRIES:  # a whole logged connection: one SYN, and the rest ACKs
            _share(shares, verdict.receiver, vectors.ACK, second, True).solicited += rate
            rate = 1.0
        is_ordinary = not verdict.unsolicited
        if vector == vectors.UDP_STREAM and verdict.in_session:
            # Sessions come with short exchanges on the same ports, which they must outweigh.
            is_service = traits[strand.src_port] & IS_SERVICE
            vector, is_ordinary = (
                (vectors.AMPLIFICATION + strand.src_port if is_service else vectors.UDP),
                True,
            )
        share = _share(shares, verdict.receiver, vector, second, True)
        if is_ordinary:
            share.solicited += rate
            share.early += rate * _is_early(strand)
        else:
            share.unsolicited += rate
    for number in range(len(strands)):
        strand, verdict = strands[number], verdicts[number]
        verdict.suspect &= verdict.unsolicited
        if not verdict.suspect:
            continue
        second, vector = _second(strand), int64(verdict.vector)
        share = _share(shares, verdict.receiver, vector, second, False)
        before = _share(shares, verdict.receiver, vector, second - 1, False).solicited
        after = 2 * _share(shares, verdict.receiver, vector, second + 1, False).early
        is_stream = vector == vectors.UDP_STREAM
        verdict.suspect = is_stream or share.unsolicited >= _LEAST_STRAY_RATIO * max(share.solicited, before, after)
        verdict.unsolicited_share = 1 if is_stream else share.unsolicited / (share.unsolicited + share.solicited)
        verdict.two_way = _share(shares, verdict.receiver, vectors.NONE, second, False).answers > 0
        verdict.load = loads[verdict.slot].packets
        verdict.slot = find_slot(shares, share.key)
