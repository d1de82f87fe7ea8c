"""Kernels that gather DNS, HTTP and TLS messages from packets.

A message is looked for at the start of each segment, so neither a gap nor a missed handshake hides later ones.
Only a message that is incomplete is kept, until the rest comes or cannot come any more.
"""

from typing import Any

from threatsift._util.arrays import Array
from threatsift._util.kernels import fingerprint, int64, routine
from threatsift.traffic.packets.schema import FIN, LATER_FRAGMENT, RST, SYN, TCP, UDP
from threatsift.traffic.protocols import dns
from threatsift.traffic.protocols.messages import (
    CERTIFICATE,
    CLIENT_HELLO,
    DNS_QUERY,
    DNS_RESPONSE,
    FROM_SERVER,
    INCOMPLETE,
    MAX_MESSAGE_BYTES,
    NOTHING,
    RESPONSE,
    UNDECIDED,
)
from threatsift.traffic.protocols.secure import tls
from threatsift.traffic.protocols.streams import Streams, choose_slot, copy, hash_stream, measure_distance
from threatsift.traffic.protocols.web import http_heads

WAIT_US, RETRANSMISSION_US = 30_000_000, 120_000_000


@routine
def _has_room(streams: Streams) -> Any:
    """Tell whether there is room for all the messages that one more packet can complete."""
    totals = streams.totals[0]
    has_rows = totals.found + MAX_MESSAGE_BYTES // 2 <= len(streams.found)
    return has_rows and totals.found_bytes + 8 * MAX_MESSAGE_BYTES <= len(streams.found_bytes)


@routine
def _hand_on(streams: Streams, message: Any, kind: int, content: Array) -> None:
    """Add a message to those that are ready to be read, with its client as the source."""
    totals = streams.totals[0]
    if totals.found == len(streams.found) or totals.found_bytes + len(content) > len(streams.found_bytes):
        totals.cut_short += 1
        return
    streams.found[totals.found] = message
    found = streams.found[totals.found]
    found.kind, found.at = kind, totals.found_bytes
    found.length = copy(content, streams.found_bytes[found.at :])
    totals.found += 1
    totals.found_bytes += found.length
    if kind in FROM_SERVER:
        found.src_high, found.src_low, found.src_port = message.dst_high, message.dst_low, message.dst_port
        found.dst_high, found.dst_low, found.dst_port = message.src_high, message.src_low, message.src_port


@routine
def _measure(message: Any, content: Array, joined: Array) -> tuple[int, int, int]:
    """Return the kind of message that `content` starts with, how much to read, and where the next may start."""
    if content[0] == tls.HANDSHAKE_RECORD:
        kind, size = tls.measure(content, joined)
        after = size
    else:
        kind, size, after = http_heads.measure(content)
    if kind == NOTHING and (message.src_port == dns.PORT or message.dst_port == dns.PORT):
        kind, size = dns.measure(content)
        after = size
    return kind, size, after


@routine
def _is_repeated(begun: Array, message: Any) -> Any:
    """Note that a message begins here, and tell whether one did before."""
    key = fingerprint(message.key, message.sequence & 0xFFFFFFFF)
    memo = begun[choose_slot(begun, key)]
    is_repeated = memo.key == key and abs(message.last_us - memo.last_us) < RETRANSMISSION_US
    if not is_repeated:
        memo.key, memo.last_us = key, message.last_us
    return is_repeated


@routine
def _hand_on_messages(streams: Streams, slot: int, is_last: bool) -> None:
    """Hand on the slot's whole messages, and free it unless one waits for more. After `is_last`, none does."""
    message, held, at = streams.open[slot], streams.open_bytes[slot], int64(0)
    while at < message.length:
        content = held[at : message.length]
        kind, size, after = _measure(message, content, streams.joined)
        if kind == NOTHING:
            break
        if size == INCOMPLETE and not is_last and message.length < MAX_MESSAGE_BYTES:
            message.kind, message.length = kind, copy(content, held) if at else message.length
            return
        if size == INCOMPLETE and message.length == MAX_MESSAGE_BYTES:
            streams.totals[0].cut_short += 1
        memo = streams.expected[choose_slot(streams.expected, message.key)]
        is_known = memo.key == message.key
        memo.is_client |= is_known and kind == CLIENT_HELLO
        if kind != UNDECIDED and not (kind == CERTIFICATE and is_known and memo.is_client):
            start = 2 if kind in (DNS_QUERY, DNS_RESPONSE) else 0
            _hand_on(streams, message, int64(kind), content[start : size or len(content)])
        at += after
        message.sequence += after
        message.time_us = message.last_us
        if size == INCOMPLETE or (at < message.length and _is_repeated(streams.begun, message)):
            break
    message.key = 0


@routine
def _take_early(streams: Streams, slot: int) -> int:
    """Append a segment that came before its turn, if there is one. Returns its length less what was captured, or -1."""
    message = streams.open[slot]
    for number in range(len(streams.early)):
        early = streams.early[number]
        overlap = measure_distance(message.sequence + message.length, early.sequence)
        if early.key == message.key and 0 <= overlap < early.length and abs(message.last_us - early.time_us) <= WAIT_US:
            segment = streams.early_bytes[number][overlap : early.captured]
            message.length += copy(segment, streams.open_bytes[slot][message.length :])
            return int(early.length - early.captured)
    return -1


@routine
def _note_order(streams: Streams, key: Any, packet: Any, payload: Array) -> None:
    """Keep a segment that is a little ahead of its stream, since a message may yet begin before it."""
    memo = streams.expected[choose_slot(streams.expected, key)]
    is_new, ahead = memo.key != key, measure_distance(packet.sequence, memo.sequence)
    is_early = not is_new and 0 < ahead < MAX_MESSAGE_BYTES
    memo.key, memo.last_us, memo.is_client = key, packet.time_us, memo.is_client and not is_new
    if packet.flags & SYN:
        memo.sequence = int64(packet.sequence) + 1 + packet.payload_bytes
        return
    if is_new:  # anything may have come before
        memo.sequence = int64(packet.sequence) - MAX_MESSAGE_BYTES // 2
    elif not is_early and not -MAX_MESSAGE_BYTES < ahead + packet.payload_bytes <= 0:
        memo.sequence = int64(packet.sequence) + packet.payload_bytes
    if is_new or is_early:
        number = streams.totals[0].early = (streams.totals[0].early + 1) % len(streams.early)
        early = streams.early[number]
        early.key, early.sequence, early.length = key, packet.sequence, packet.payload_bytes
        early.time_us, early.captured = packet.time_us, copy(payload, streams.early_bytes[number])


@routine
def _load_segment(streams: Streams, key: Any, packet: Any, payload: Array) -> None:
    """Put the segment at hand into the last slot."""
    message = streams.open[-1]
    message.key, message.time_us, message.last_us = key, packet.time_us, packet.time_us
    message.src_high, message.src_low, message.src_port = packet.src_high, packet.src_low, packet.src_port
    message.dst_high, message.dst_low, message.dst_port = packet.dst_high, packet.dst_low, packet.dst_port
    message.protocol, message.sequence = packet.protocol, int64(packet.sequence) + (packet.flags & SYN != 0)
    message.length = copy(payload, streams.open_bytes[-1])


@routine
def _take_segment(streams: Streams, packet: Any, payload: Array) -> None:
    """Add a TCP segment to the message that waits for it, or begin a new one with it."""
    key, at_hand = hash_stream(streams.totals[0].seed, packet), len(streams.open) - 1
    slot = choose_slot(streams.open, key)
    waiting, new = streams.open[slot], streams.open[at_hand]
    is_last = len(payload) < packet.payload_bytes or packet.flags & (FIN | RST) != 0
    if packet.payload_bytes or packet.flags & SYN:
        _note_order(streams, key, packet, payload)

    kind = int64(NOTHING)
    is_dns = packet.src_port == dns.PORT or packet.dst_port == dns.PORT
    if len(payload) and (is_dns or payload[0] == tls.HANDSHAKE_RECORD or 97 <= payload[0] | 32 <= 122):
        _load_segment(streams, key, packet, payload)
        kind = _measure(new, streams.open_bytes[at_hand][: new.length], streams.joined)[0]

    overlap = measure_distance(waiting.sequence + waiting.length, packet.sequence)
    # A response may have no body after all.
    has_no_body = waiting.kind == RESPONSE and overlap == 0 and kind > UNDECIDED
    if waiting.key == key and (has_no_body or abs(packet.time_us - waiting.last_us) > WAIT_US):
        _hand_on_messages(streams, slot, waiting.key == key)
    if waiting.key == key and 0 <= overlap < max(1, packet.payload_bytes):
        waiting.length += copy(payload[overlap:], streams.open_bytes[slot][waiting.length :])
        waiting.last_us = packet.time_us
        _continue_message(streams, slot, is_last)
    elif kind != NOTHING and not _is_repeated(streams.begun, new):
        _continue_message(streams, at_hand, is_last)
        # A few odd bytes beyond a gap are more likely the rest of the message that waits.
        if new.key and not (waiting.key == key and new.kind == UNDECIDED and -MAX_MESSAGE_BYTES < overlap < 0):
            _keep_message(streams, slot)


@routine
def _keep_message(streams: Streams, slot: int) -> None:
    """Move the message at hand to this slot, in place of any other."""
    other, new = streams.open[slot], streams.open[-1]
    if other.key:
        streams.totals[0].cut_short += other.key != new.key and abs(new.last_us - other.last_us) <= WAIT_US
        _hand_on_messages(streams, slot, other.key != 0)
    streams.open[slot] = new
    copy(streams.open_bytes[-1][: new.length], streams.open_bytes[slot])


@routine
def _continue_message(streams: Streams, slot: int, is_last: bool) -> None:
    """Hand on the slot's messages, for as long as segments that came early carry them further."""
    missing = int64(is_last)
    while missing >= 0:
        _hand_on_messages(streams, slot, missing > 0)
        missing = _take_early(streams, slot) if streams.open[slot].key else -1


@routine
def gather(data: Array, packets: Array, captured: Array, streams: Streams, dns_only: bool) -> int:
    """Take packets until `streams.found` is full, and return their number."""
    for number in range(len(packets)):
        packet = packets[number]
        is_dns = packet.src_port == dns.PORT or packet.dst_port == dns.PORT
        if packet.fragment == LATER_FRAGMENT or (dns_only and not is_dns):
            continue
        if not _has_room(streams):
            return number
        payload = data[packet.payload_at : packet.payload_at + captured[number]]
        if packet.protocol == TCP and (packet.payload_bytes or packet.flags & (SYN | FIN | RST)):
            _take_segment(streams, packet, payload)
        elif packet.protocol == UDP and is_dns:
            _load_segment(streams, streams.totals[0].seed, packet, payload)
            content = streams.open_bytes[-1][: streams.open[-1].length]
            kind = dns.classify(content)
            if kind != NOTHING and (packet.dst_port if kind == DNS_QUERY else packet.src_port) == dns.PORT:
                streams.totals[0].cut_short += len(payload) > MAX_MESSAGE_BYTES
                _hand_on(streams, streams.open[-1], int64(kind), content)
    return len(packets)


@routine
def give_up(streams: Streams, now_us: int, wait_us: int) -> bool:
    """Hand on the messages that have waited this long, as far as they came. Returns whether there was room for all."""
    for slot in range(len(streams.open) - 1):
        if streams.open[slot].key and abs(now_us - streams.open[slot].last_us) > wait_us:
            if not _has_room(streams):
                return False
            _hand_on_messages(streams, slot, streams.open[slot].key != 0)
    return True
