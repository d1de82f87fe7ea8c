"""Finding the slices that their receiver did not ask for, and the vector that each would belong to.

A slice is read in the light of its conversation: in its own second, the second before and the half
second after. The reach is fixed, so the answer does not depend on how the input was cut up.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from threatsift._util.arrays import Array
from threatsift._util.kernels import draw_seed, hash_endpoint, int64, kernel, mix, step
from threatsift._util.prefetching import AHEAD, prefetch
from threatsift._util.times import SECOND_US
from threatsift.detectors.ddos import vectors
from threatsift.detectors.ddos.packets.refusals import find_refusals
from threatsift.detectors.ddos.packets.source_sampling import sample_sources
from threatsift.detectors.ddos.vectors import IS_SERVICE, IS_SESSION
from threatsift.tables.factorize import Numbering
from threatsift.tables.records import to_frame
from threatsift.traffic.flows.slices import (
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
from threatsift.traffic.packets.schema import GRE, UDP

_STREAM_PACKETS = 10
# Every busy host gets strays: late replies, failed handshakes. They must weigh this much against
# the solicited traffic of the same vector to count at all.
_LEAST_STRAY_RATIO = 0.4
_QUIET_PACKETS_PER_S = 3
_COUNTERS = 1 << 18
# A key is a hash, plus the second times this, plus any vector. So the next second's key is a sum away.
_SECOND_STEP = np.uint64(2 * vectors.AMPLIFICATION)

# `early` is the first half of the second. Index 0 and 1 are the conversation's two directions.
_TALK = np.dtype([(name, "u2", 2) for name in ("kinds", "early_kinds", "packets", "early_packets")])
# What an address received in a second. `datagrams` is the UDP that it neither asked for nor answered.
_LOAD = np.dtype([("packets", "f4"), ("datagrams", "f4"), ("has_answers", "?")], align=True)
# The same, of one vector.
_SHARE = np.dtype([("unsolicited", "f4"), ("solicited", "f4"), ("early", "f4")])
_VERDICT = np.dtype(
    [
        ("conversation", "u8"),
        ("receiver", "u8"),
        ("vector", "u4"),
        ("share", "u4"),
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
    """The unsolicited `suspects` among the slices, each with its `position`, and each address's `loads` by second."""

    suspects: pl.DataFrame
    loads: pl.DataFrame
    # Of the slices, by their address and second.
    receivers: Numbering


def gather_evidence(slices: Array, due: Array, least_packets_per_s: float) -> Evidence:
    """Examine the slices marked `due`, with all the others as their context."""
    seed = draw_seed()
    verdicts = np.empty(len(slices), _VERDICT)
    talk_keys, load_keys = np.empty((2, len(slices)), np.uint64)
    _hash_slices(slices, seed, verdicts, talk_keys, load_keys)
    _read_talks(slices, verdicts, talk_keys)
    verdicts["unsolicited"][find_refusals(slices, verdicts["unsolicited"], seed)] = False
    receivers = Numbering(load_keys)
    loads = np.zeros(len(receivers), _LOAD)
    _record_loads(slices, due, verdicts, receivers.numbers, loads)
    counters, hot = np.zeros(_COUNTERS, np.float32), np.zeros((2, _COUNTERS), np.bool_)
    busy = np.empty(len(slices), np.int64)
    busy = busy[: _find_busy(slices, verdicts, seed, least_packets_per_s, counters, hot[0], hot[1], busy)]
    if len(busy):
        _weigh_strays(slices, verdicts, busy, load_keys, receivers.numbers, loads)
    suspect = np.flatnonzero(verdicts["suspect"] & due)
    suspect, sources, weights = sample_sources(slices, suspect, verdicts["share"][suspect])
    facts = to_frame(verdicts, ("conversation", "vector", "unsolicited_share", "load", "two_way"), suspect)
    facts = facts.with_columns(sender=sources, weight=weights, position=suspect)
    loud = np.flatnonzero(loads["packets"] >= _QUIET_PACKETS_PER_S)
    addresses = to_frame(slices, ("dst_high", "dst_low", "first_us"), receivers.firsts[loud])
    return Evidence(
        suspects=to_frame(slices, positions=suspect).hstack(facts),
        loads=addresses.select("dst_high", "dst_low", second=pl.col("first_us") // SECOND_US).with_columns(
            packets=loads["packets"][loud], datagrams=loads["datagrams"][loud]
        ),
        receivers=receivers,
    )


def _find_neighbours(numbering: Numbering, keys: Array) -> tuple[Array, Array]:
    """Return, for each number, those of the second before and after. Tables end with an empty entry, which -1 finds."""
    after = numbering.find(keys[numbering.firsts] + _SECOND_STEP)
    before = np.full(len(after) + 1, -1)
    before[after] = np.arange(len(after))
    return before, after


def _read_talks(slices: Array, verdicts: Array, keys: Array) -> None:
    """Give each slice its vector, and decide from its conversation whether it is unsolicited."""
    numbering = Numbering(keys)
    talks = np.zeros(len(numbering) + 1, _TALK)
    _record_talks(slices, verdicts, numbering.numbers, talks)
    _classify(slices, verdicts, numbering.numbers, talks, *_find_neighbours(numbering, keys), vectors.PORT_TRAITS)


def _weigh_strays(
    slices: Array, verdicts: Array, busy: Array, load_keys: Array, receivers: Array, loads: Array
) -> None:
    """Mark as suspect the unsolicited slices among `busy` that are more than their receiver's strays."""
    keys = np.empty(2 * len(busy), np.uint64)
    keys = keys[: _make_share_keys(slices, verdicts, busy, load_keys, vectors.PORT_TRAITS, keys)]
    numbering = Numbering(keys)
    shares = np.zeros(len(numbering) + 1, _SHARE)
    _record_shares(slices, verdicts, busy, numbering.numbers, shares)
    _mark_suspects(verdicts, busy, shares, *_find_neighbours(numbering, keys), receivers, loads)


@step
def _get_second(flow_slice: Any) -> Any:
    return flow_slice.first_us // SECOND_US


@step
def _is_early(flow_slice: Any) -> Any:
    return flow_slice.first_us % SECOND_US < TICK_US


@step
def _compute_rate(flow_slice: Any) -> Any:
    return flow_slice.packets * (SECOND_US / max(flow_slice.last_us - flow_slice.first_us, SECOND_US))


@kernel
def _hash_slices(slices: Array, seed: Any, verdicts: Array, talk_keys: Array, load_keys: Array) -> None:
    for number in range(len(slices)):
        flow_slice, verdict = slices[number], verdicts[number]
        verdict.receiver = mix(mix(seed, flow_slice.dst_high), flow_slice.dst_low)
        source = hash_endpoint(seed, flow_slice.src_high, flow_slice.src_low, flow_slice.src_port)
        destination = mix(verdict.receiver, flow_slice.dst_port)
        verdict.conversation, verdict.side = mix(source + destination, flow_slice.protocol), source < destination
        when = np.uint64(_get_second(flow_slice)) * _SECOND_STEP
        talk_keys[number], load_keys[number] = verdict.conversation + when, verdict.receiver + when


@kernel
def _record_talks(slices: Array, verdicts: Array, numbers: Array, talks: Array) -> None:
    for number in range(len(slices)):
        prefetch(talks, numbers[min(number + AHEAD, len(slices) - 1)])
        flow_slice, talk, side = slices[number], talks[numbers[number]], verdicts[number].side
        talk.kinds[side] |= flow_slice.kind
        talk.packets[side] = min(talk.packets[side] + flow_slice.packets, 65535)
        if _is_early(flow_slice):
            talk.early_kinds[side] |= flow_slice.kind
            talk.early_packets[side] = min(talk.early_packets[side] + flow_slice.packets, 65535)


@step
def _is_solicited(flow_slice: Any, sent: int, replied: int, packets: int) -> Any:
    """Tell whether the receiver asked for the slice.

    `sent` and `replied` are the kinds seen in the slice's direction and against it. Each test also works where only one
    direction was captured, as far as that is possible.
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
def _choose_vector(flow_slice: Any, is_stream: Any, traits: Array) -> Any:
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
def _classify(
    slices: Array, verdicts: Array, numbers: Array, talks: Array, befores: Array, afters: Array, traits: Array
) -> None:
    for number in range(len(slices)):
        if number + 2 * AHEAD < len(slices):  # first where its neighbours are, and then those
            far, near = numbers[number + 2 * AHEAD], numbers[number + AHEAD]
            prefetch(befores, far)
            prefetch(afters, far)
            for wanted in (near, befores[near], afters[near]):
                prefetch(talks, wanted)
        flow_slice, verdict, own = slices[number], verdicts[number], numbers[number]
        side, talk = verdict.side, talks[own]
        sent, replied, packets = (
            int64(talk.kinds[side]),
            int64(talk.kinds[1 - side]),
            int64(talk.packets[side]),
        )
        if not (replied and _is_solicited(flow_slice, sent, replied, packets)):
            before, after = talks[befores[own]], talks[afters[own]]
            sent |= before.kinds[side] | after.early_kinds[side]
            replied |= before.kinds[1 - side] | after.early_kinds[1 - side]
            packets += int64(before.packets[side]) + int64(after.early_packets[side])
        is_stream = packets >= _STREAM_PACKETS
        verdict.vector = _choose_vector(flow_slice, is_stream, traits)
        verdict.answered, verdict.suspect = replied != 0, False
        verdict.in_session = is_stream and (traits[flow_slice.src_port] | traits[flow_slice.dst_port]) & IS_SESSION != 0
        verdict.unsolicited = not (
            _is_solicited(flow_slice, sent, replied, packets)
            or verdict.vector == vectors.NONE
            or _is_group_address(flow_slice.dst_high, flow_slice.dst_low)
        )


@kernel
def _record_loads(slices: Array, due: Array, verdicts: Array, receivers: Array, loads: Array) -> None:
    for number in range(len(slices)):
        load = loads[receivers[number]]
        load.has_answers |= verdicts[number].answered
        if due[number]:
            rate = _compute_rate(slices[number])
            load.packets += rate
            load.datagrams += rate * (verdicts[number].unsolicited & (slices[number].protocol == UDP))


@step
def _hash_block(flow_slice: Any, seed: Any) -> Any:
    """Hash the /16 or /48 that the slice goes to, which is the widest prefix that is judged."""
    return mix(seed, (flow_slice.dst_high if flow_slice.dst_high else flow_slice.dst_low) >> np.uint64(16))


@kernel
def _find_busy(
    slices: Array, verdicts: Array, seed: Any, least: float, counters: Array, hot: Array, has_strays: Array, busy: Array
) -> int:
    """List the slices to addresses that get unsolicited packets, in blocks that get enough of them in some second.

    Counters are shared by whatever collides, which can only list too much.
    """
    mask = np.uint64(len(counters) - 1)
    for number in range(len(slices)):
        if verdicts[number].unsolicited:
            has_strays[verdicts[number].receiver & mask] = True
            block = _hash_block(slices[number], seed)
            counter = mix(block, _get_second(slices[number])) & mask
            counters[counter] += slices[number].packets
            if counters[counter] >= least:
                hot[block & mask] = True
    count = 0
    for number in range(len(slices)):
        busy[count] = number
        count += has_strays[verdicts[number].receiver & mask] & hot[_hash_block(slices[number], seed) & mask]
    return count


@step
def _is_session(verdict: Any) -> Any:
    return verdict.vector == vectors.UDP_STREAM and verdict.in_session


@kernel
def _make_share_keys(slices: Array, verdicts: Array, busy: Array, load_keys: Array, traits: Array, keys: Array) -> int:
    """Write a key for each busy slice.

    A whole logged connection is one SYN and the rest ACKs, so it gets a second key before its own.
    """
    count = 0
    for number in busy:
        flow_slice, vector = slices[number], int64(verdicts[number].vector)
        if flow_slice.kind == OPENS | CARRIES:
            keys[count], count = load_keys[number] + np.uint64(vectors.ACK), count + 1
        if _is_session(verdicts[number]):
            # Sessions come with short exchanges on the same ports, which they must outweigh.
            is_service = traits[flow_slice.src_port] & IS_SERVICE
            vector = vectors.AMPLIFICATION + flow_slice.src_port if is_service else vectors.UDP
        keys[count], count = load_keys[number] + np.uint64(vector), count + 1
    return count


@kernel
def _record_shares(slices: Array, verdicts: Array, busy: Array, numbers: Array, shares: Array) -> None:
    """Sum the solicited and the unsolicited rates of each key that `_make_share_keys` wrote."""
    count = 0
    for number in busy:
        flow_slice, verdict = slices[number], verdicts[number]
        rate = _compute_rate(flow_slice)
        if flow_slice.kind == OPENS | CARRIES:
            shares[numbers[count]].solicited += rate
            rate, count = 1.0, count + 1
        share = shares[numbers[count]]
        verdict.share = len(shares) - 1 if _is_session(verdict) else numbers[count]
        count += 1
        if verdict.unsolicited and not _is_session(verdict):
            share.unsolicited += rate
        else:
            share.solicited += rate
            share.early += rate * _is_early(flow_slice)


@kernel
def _mark_suspects(
    verdicts: Array, busy: Array, shares: Array, befores: Array, afters: Array, receivers: Array, loads: Array
) -> None:
    for number in busy:
        verdict, load = verdicts[number], loads[receivers[number]]
        if not verdict.unsolicited:
            continue
        verdict.two_way, verdict.load = load.has_answers, load.packets
        verdict.suspect, verdict.unsolicited_share = True, 1
        if verdict.vector != vectors.UDP_STREAM:
            share, before, after = shares[verdict.share], shares[befores[verdict.share]], shares[afters[verdict.share]]
            solicited = max(share.solicited, before.solicited, 2 * after.early)
            verdict.suspect = share.unsolicited >= _LEAST_STRAY_RATIO * solicited
            verdict.unsolicited_share = share.unsolicited / (share.unsolicited + share.solicited)
