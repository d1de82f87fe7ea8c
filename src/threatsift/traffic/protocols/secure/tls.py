"""The clear part of a TLS handshake: the client's hello and the server's own certificate (RFC 5246, RFC 8446)."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import polars as pl

from threatsift._util.arrays import Array
from threatsift._util.kernels import draw_seed, int64, routine
from threatsift.tables.factorize import Numbering
from threatsift.traffic.events import Schema
from threatsift.traffic.protocols import lines
from threatsift.traffic.protocols.lines import put_hex, put_number, put_number_field, put_text_field
from threatsift.traffic.protocols.messages import CERTIFICATE, CLIENT_HELLO, INCOMPLETE, NOTHING, UNDECIDED
from threatsift.traffic.protocols.scanning import TAB, be16, be24
from threatsift.traffic.protocols.secure import certificates, fingerprints

HANDSHAKE_RECORD = 22
_CLIENT_HELLO, _SERVER_HELLO, _CERTIFICATE = 1, 2, 11
_SERVER_NAME, _GROUPS, _POINT_FORMATS, _SIGNATURES, _ALPN, _VERSIONS = 0, 10, 11, 13, 16, 43
_HYPHEN, _COMMA = b"-,"
# `offer` is the text that JA3 hashes, followed by what JA4 needs besides.
_FIELDS: Schema = {"server_name": pl.String, "offer": pl.String, "der": pl.String}
_FINGERPRINTS: Schema = {"ja3": pl.String, "ja4": pl.String}


def read_events(data: Array, messages: Array) -> Iterator[pl.DataFrame]:
    """Yield the events of these handshake messages, with their fingerprints and certificates."""
    for table in lines.read_tables(_write_lines, _FIELDS, data, messages):
        hellos = _describe_each(table["offer"], fingerprints.compute_fingerprints, _FINGERPRINTS)
        signed = _describe_each(
            table["der"], lambda der: certificates.describe(bytes.fromhex(der)), certificates.FIELDS
        )
        yield table.hstack([*hellos, *signed]).with_columns(pl.col("server_name").str.to_lowercase())


def _describe_each(texts: pl.Series, describe: Callable[[str], Sequence[Any]], fields: Schema) -> pl.DataFrame:
    """Return a row for each text. Most come again and again, and are described once."""
    numbering = Numbering(texts.hash(int(draw_seed())).to_numpy())
    rows = [describe(text) if text else (None,) * len(fields) for text in texts.gather(numbering.firsts)]
    return pl.DataFrame(rows, fields, orient="row")[numbering.numbers]


@routine
def find_handshake(stream: Array, joined: Array) -> tuple[int, int, int, bool]:
    """Join the handshake records that start the stream, and find a hello or the first certificate in them.

    Returns its kind, its start and end in `joined`, and whether it is whole.
    """
    at = length = int64(0)
    while at < len(stream) and stream[at] == HANDSHAKE_RECORD and (at + 1 == len(stream) or stream[at + 1] == 3):
        end = at + 5 + (be16(stream, at + 3) if at + 5 <= len(stream) else 0)
        for byte in stream[at + 5 : end]:
            joined[length] = byte
            length += 1
        at = end
    has_ended, start = at < len(stream), int64(0)
    if length >= 6 and joined[0] == _SERVER_HELLO and joined[1] == 0 and joined[4] == 3:
        start = 4 + be24(joined, int64(1))
    if length < start + 11:
        # A certificate that starts a segment of its own is found there.
        is_over = has_ended or (length == start and at == len(stream) and start > 0)
        return NOTHING if is_over else UNDECIDED, start, start, False
    # Encrypted handshake messages look random, so each kind must also have plausible lengths.
    size = be24(joined, start + 1)
    if joined[start] == _CLIENT_HELLO and 38 < size < 1 << 16 and joined[start + 4] == 3:
        kind, start, end = CLIENT_HELLO, start + 4, start + 4 + size
    elif joined[start] == _CERTIFICATE and be24(joined, start + 4) == size - 3 > 3 and joined[start + 10] == 0x30:
        kind, start, end = CERTIFICATE, start + 10, start + 10 + be24(joined, start + 7)
    else:
        return NOTHING, start, start, False
    return kind, start, min(end, length), end <= length


@routine
def measure(stream: Array, joined: Array) -> tuple[int, int]:
    """Return the kind of handshake message in a stream, and the stream's length or `INCOMPLETE`."""
    kind, _, _, is_whole = find_handshake(stream, joined)
    return kind, len(stream) if is_whole else INCOMPLETE


@routine
def _is_grease(code: int) -> bool:
    """Tell whether it is one of the reserved values that clients send at random (RFC 8701)."""
    return code & 0x0F0F == 0x0A0A and code >> 8 == code & 255


@routine
def _put_codes(out: Array, to: int, codes: Array, width: int) -> int:
    """Write a list of codes in decimal, joined by hyphens and ended by a comma."""
    first = to
    for at in range(0, len(codes) - width + 1, width):
        code = be16(codes, at) if width == 2 else int64(codes[at])
        if not _is_grease(code):
            out[to] = _HYPHEN
            to = put_number(out, to + (to > first), code, int64(10))
    out[to] = _COMMA
    return to + 1


@routine
def _find_extension(extensions: Array, wanted: int) -> slice:
    """Return where an extension's content is, which is empty if it is missing or cut."""
    at = int64(0)
    while at + 4 <= len(extensions):
        end = at + 4 + be16(extensions, at + 2)
        if be16(extensions, at) == wanted and end <= len(extensions):
            return slice(at + 4, end)
        at = end
    return slice(at, at)


@routine
def _put_offer(out: Array, to: int, version: Array, ciphers: Array, extensions: Array) -> int:
    two = int64(2)
    to = first = _put_codes(out, _put_codes(out, to, version, two), ciphers, two)
    at = int64(0)
    while at + 4 <= len(extensions):
        if not _is_grease(be16(extensions, at)):
            out[to] = _HYPHEN
            to = put_number(out, to + (to > first), be16(extensions, at), int64(10))
        at += 4 + be16(extensions, at + 2)
    out[to] = _COMMA
    to += 1
    # Each list follows its length, which takes one byte or two.
    for code, skip, width in ((_GROUPS, 2, 2), (_POINT_FORMATS, 1, 1), (_SIGNATURES, 2, 2), (_VERSIONS, 1, 2)):
        to = _put_codes(out, to, extensions[_find_extension(extensions, code)][skip:], width)
    protocols = extensions[_find_extension(extensions, int64(_ALPN))]
    return put_hex(out, to, protocols[3 : 3 + protocols[2]]) if len(protocols) > 2 else to


@routine
def _put_hello_fields(out: Array, to: int, hello: Array, is_whole: bool) -> int:
    at = ciphers_at = ciphers_end = int64(34)
    # Past the session id, the cipher suites and the compression methods.
    for width in (1, 2, 1):
        if at + width > len(hello):
            at, is_whole = len(hello) + 1, False
            break
        start = at + width
        at = start + (be16(hello, at) if width == 2 else int64(hello[at]))
        if width == 2:
            ciphers_at, ciphers_end = start, at
    is_whole &= at <= len(hello)
    extensions = hello[at + 2 :]
    name = extensions[_find_extension(extensions, int64(_SERVER_NAME))]
    name = name[5 : 5 + be16(name, int64(3))] if len(name) > 5 else name[:0]
    to = put_text_field(out, to, name, is_whole or len(name) > 0)
    return _put_offer(out, to, hello[:2], hello[ciphers_at:ciphers_end], extensions) if is_whole else to


@routine
def _write_lines(data: Array, messages: Array, out: Array) -> tuple[int, int]:
    to = int64(0)
    # Lines are far shorter than the room that is kept for them, so the end of it can hold the joined records.
    joined = out[len(out) - lines.MAX_LINE_BYTES // 2 :]
    for number in range(len(messages)):
        if to + lines.MAX_LINE_BYTES > len(out):
            return number, to
        entry = messages[number]
        kind, start, end, is_whole = find_handshake(data[entry.at : entry.at + entry.length], joined)
        to = put_number_field(out, to, number)
        if kind == CLIENT_HELLO:
            to = _put_hello_fields(out, to, joined[start:end], is_whole)
            out[to] = TAB
            to += 2
        else:
            out[to] = out[to + 1] = TAB
            to = put_hex(out, to + 2, joined[start:end]) + 1
        lines.end_line(out, to)
    return len(messages), to
