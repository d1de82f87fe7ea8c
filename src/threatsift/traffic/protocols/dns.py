"""DNS queries and responses (RFC 1035)."""

from collections.abc import Iterator

import polars as pl

from threatsift._util.arrays import Array
from threatsift._util.kernels import int64, routine
from threatsift.traffic.events import Schema
from threatsift.traffic.protocols import lines
from threatsift.traffic.protocols.lines import ITEM, QUOTE, put_hex, put_number, put_number_field, put_text
from threatsift.traffic.protocols.messages import DNS_QUERY, DNS_RESPONSE, INCOMPLETE, NOTHING, UNDECIDED
from threatsift.traffic.protocols.scanning import SPACE, TAB, be16

PORT = 53
_HEADER_BYTES, _MAX_NAME_BYTES, _MAX_LABELS = 12, 255, 256
_A, _NS, _CNAME, _SOA, _PTR, _MX, _TXT, _AAAA, _SRV, _DNAME, _SPF = 1, 2, 5, 6, 12, 15, 16, 28, 33, 39, 99
_DOT, _COLON = b".:"
_FIELDS: Schema = {"query": pl.String, "query_type": pl.UInt16, "response_code": pl.UInt8, "answers": pl.String}


def read_events(data: Array, messages: Array) -> Iterator[pl.DataFrame]:
    """Yield the events of these DNS messages."""
    for table in lines.read_tables(_write_lines, _FIELDS, data, messages):
        # Each answer begins with the separator, so that an empty text is not taken for no answer.
        answers = pl.col("answers").str.split(chr(ITEM)).list.slice(1)
        yield table.with_columns(answers, is_query=pl.col("response_code").is_null())


@routine
def classify(message: Array) -> int:
    """Return a message's kind. It needs a known operation and one question, which only a refusal may leave out."""
    if len(message) < _HEADER_BYTES or message[2] >> 3 & 15 > 5 or be16(message, int64(4)) > 1:
        return NOTHING
    if message[2] & 0x80:
        return DNS_RESPONSE if message[5] or message[3] & 15 else NOTHING
    return DNS_QUERY if message[5] else NOTHING


@routine
def measure(stream: Array) -> tuple[int, int]:
    """Return the kind and size of the message that starts a TCP stream, with the two bytes of its length."""
    size = 2 + be16(stream, int64(0)) if len(stream) >= 2 else 2 + _HEADER_BYTES
    if len(stream) < 2 + _HEADER_BYTES <= size:
        return UNDECIDED, INCOMPLETE
    return classify(stream[2:size]), size if size <= len(stream) else INCOMPLETE


@routine
def _put_name(out: Array, to: int, message: Array, at: int) -> tuple[int, int]:
    """Write a name. Return the next place in `out`, and where it ends in the message or -1 if it is malformed."""
    after, total = -1, 0
    for _ in range(_MAX_LABELS):
        if at >= len(message):
            break
        length = int64(message[at])
        if length == 0:
            return to, at + 1 if after < 0 else after
        if length >= 0xC0 and at + 1 < len(message):
            after, at = at + 2 if after < 0 else after, be16(message, at) & 0x3FFF
            continue
        if length > 63 or total + length >= _MAX_NAME_BYTES:
            break
        if total:
            out[to] = _DOT
            to += 1
        to = put_text(out, to, message[at + 1 : at + 1 + length])
        at, total = at + 1 + length, total + 1 + length
    return to, -1


@routine
def _put_ipv6(out: Array, to: int, address: Array) -> int:
    """Write an IPv6 address with its longest run of zeros left out (RFC 5952)."""
    run, longest, longest_end = 0, 1, -1
    for group in range(8):
        run = 0 if be16(address, 2 * group) else run + 1
        if run > longest:
            longest, longest_end = run, group + 1
    for group in range(8):
        is_left_out = longest_end - longest <= group < longest_end
        if group == longest_end - longest or (group and not is_left_out) or (group == 7 and is_left_out):
            out[to] = _COLON
            to += 1
        if not is_left_out:
            to = put_number(out, to, be16(address, 2 * group), int64(16))
    return to


@routine
def _put_record(out: Array, to: int, message: Array, kind: int, at: int, end: int) -> int:
    if kind == _A and end - at == 4:
        for octet in message[at:end]:
            to = put_number(out, to, int64(octet), int64(10)) + 1
            out[to - 1] = _DOT
        return to - 1
    if kind == _AAAA and end - at == 16:
        return _put_ipv6(out, to, message[at:end])
    if kind in (_TXT, _SPF):
        while at < end:
            to = put_text(out, to, message[at + 1 : min(end, at + 1 + message[at])])
            at += 1 + message[at]
            out[to] = SPACE
            to += at < end
        return to
    if kind in (_NS, _CNAME, _SOA, _PTR, _MX, _SRV, _DNAME):
        name_to, after = _put_name(out, to, message, at + (2 if kind == _MX else 6 if kind == _SRV else 0))
        if after >= 0:
            return name_to
    return put_hex(out, to, message[at:end])


@routine
def _put_answers(out: Array, to: int, message: Array, at: int) -> int:
    """Write the answers that are whole. The field is null if there should be some and none is."""
    start, count = to, be16(message, int64(6))
    out[to] = QUOTE
    to += 1
    for _ in range(count):
        at = _put_name(out, to, message, at)[1]
        if at < 0 or at + 10 > len(message) or at + 10 + be16(message, at + 8) > len(message):
            break
        end = at + 10 + be16(message, at + 8)
        out[to] = ITEM
        to, at = _put_record(out, to + 1, message, be16(message, at), at + 10, end), end
    out[to] = QUOTE
    return start if count and to == start + 1 else to + 1


@routine
def _write_lines(data: Array, messages: Array, out: Array) -> tuple[int, int]:
    written = int64(0)
    for number in range(len(messages)):
        if written + lines.MAX_LINE_BYTES > len(out):
            return number, written
        entry = messages[number]
        message = data[entry.at : entry.at + entry.length]
        to, at, query_type = put_number_field(out, written, number), int64(_HEADER_BYTES), int64(-1)
        if message[5]:
            out[to] = QUOTE
            to, at = _put_name(out, to + 1, message, at)
            if at < 0:
                continue
            out[to] = QUOTE
            query_type = be16(message, at) if at + 2 <= len(message) else -1
            to, at = to + 1, at + 4
        out[to] = TAB
        to = put_number_field(out, to + 1, query_type)
        to = put_number_field(out, to, int64(message[3] & 15) if entry.kind == DNS_RESPONSE else -1)
        if entry.kind == DNS_RESPONSE:
            to = _put_answers(out, to, message, at)
        written = to + 1
        lines.end_line(out, written)
    return len(messages), written
