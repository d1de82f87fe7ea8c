"""The heads of HTTP/1 requests and responses."""

from collections.abc import Iterator

import polars as pl

from threatsift._util.arrays import Array
from threatsift._util.kernels import int64, routine
from threatsift.traffic.events import EXECUTABLE, Schema
from threatsift.traffic.protocols import lines
from threatsift.traffic.protocols.lines import QUOTE, put_number_field, put_text, put_text_field
from threatsift.traffic.protocols.messages import INCOMPLETE, REQUEST
from threatsift.traffic.protocols.scanning import SPACE, TAB, find_line_end, make_constant
from threatsift.traffic.protocols.web import http_heads
from threatsift.traffic.protocols.web.http_heads import CONTENT_LENGTH, TRANSFER_ENCODING, find_header, trim

_HOST, _USER_AGENT, _REFERER = make_constant(b"host:"), make_constant(b"user-agent:"), make_constant(b"referer:")
_CONTENT_TYPE, _DISPOSITION = make_constant(b"content-type:"), make_constant(b"content-disposition:")
_COLON, _COMMA, _SEMICOLON, _M, _Z = b":,;MZ"
_FIELDS: Schema = {
    **dict.fromkeys(("method", "uri", "version", "host", "user_agent", "referrer", "header_names"), pl.String),
    "status": pl.UInt16,
    "media_type": pl.String,
    "body_bytes": pl.Int64,
    "disposition": pl.String,
    "is_program": pl.UInt8,
}
_PROGRAM_TYPES = [
    f"application/{name}"
    for name in (
        "x-dosexec", "x-msdownload", "x-msdos-program", "x-ms-dos-executable", "x-winexe", "x-exe", "exe", "dos-exe",
        "vnd.microsoft.portable-executable",
    )
]  # fmt: skip
_PROGRAM_NAME = r"""filename\*?[ ]*=[^;]*\.(?:exe|dll|scr|cpl|pif)["' ]*(?:;|$)"""
_HOST_OF_TARGET = r"^(?:[a-z]+://)?(?:[^/?#]*@)?(\[[^\]]*\]|[^/?#]*?)\.?(?::[0-9]*)?(?:[/?#]|$)"


def read_events(data: Array, messages: Array) -> Iterator[pl.DataFrame]:
    """Yield the events of these heads of requests and responses."""
    col, is_request = pl.col, pl.col("status").is_null()
    is_to_proxy = (col("method") == "CONNECT") | col("uri").str.head(8).str.to_lowercase().str.starts_with("http")
    target = pl.when(is_to_proxy).then("uri").otherwise("host").str.to_lowercase()
    media_type = col("media_type").str.to_lowercase()
    is_program = (
        (col("is_program") == 1)
        | media_type.is_in(_PROGRAM_TYPES)
        | col("disposition").str.to_lowercase().str.contains(_PROGRAM_NAME)
    )
    for table in lines.read_tables(_write_lines, _FIELDS, data, messages):
        yield table.with_columns(
            host=target.str.extract(_HOST_OF_TARGET).str.strip_chars("[]"),
            request_type=pl.when(is_request).then(media_type),
            request_bytes=pl.when(is_request).then("body_bytes"),
            response_type=pl.when(is_request)
            .then(None)
            .when(is_program)
            .then(pl.lit(EXECUTABLE))
            .otherwise(media_type),
            response_bytes=pl.when(~is_request).then("body_bytes"),
        )


@routine
def _find(text: Array, separator: int) -> int:
    for at in range(len(text)):
        if text[at] == separator:
            return at
    return len(text)


@routine
def _put_header_names(out: Array, to: int, head: Array) -> int:
    out[to] = QUOTE
    to, first, at = to + 1, to + 1, find_line_end(head, int64(0)) + 1
    while at < len(head):
        end = find_line_end(head, at)
        name = head[at : at + _find(head[at:end], int64(_COLON))]
        # A line that starts with a space goes on with the header before it.
        if 0 < len(name) < end - at and name[0] != SPACE and name[0] != TAB:
            out[to] = _COMMA
            to = put_text(out, to + (to > first), name)
        at = end + 1
    out[to] = QUOTE
    return to + 1


@routine
def _put_request_fields(out: Array, to: int, head: Array, is_whole: bool) -> int:
    method_end, end = http_heads.find_method_end(head), find_line_end(head, int64(0))
    line = head[trim(head, int64(0), end)]
    to = put_text_field(out, to, head[:method_end], method_end > 0)
    to = put_text_field(out, to, line[trim(line, method_end, len(line) - 8)], end < len(head))
    to = put_text_field(out, to, line[-3:], end < len(head))
    value, is_there = find_header(head, _HOST)
    to = put_text_field(out, to, value, is_there)
    for name in (_USER_AGENT, _REFERER):
        value, is_there = find_header(head, name)
        to = put_text_field(out, to, value, is_there or is_whole)
    if is_whole:
        to = _put_header_names(out, to, head)
    out[to] = TAB
    return to + 1


@routine
def _write_lines(data: Array, messages: Array, out: Array) -> tuple[int, int]:
    to = int64(0)
    for number in range(len(messages)):
        if to + lines.MAX_LINE_BYTES > len(out):
            return number, to
        entry = messages[number]
        message = data[entry.at : entry.at + entry.length]
        size = http_heads.measure_head(message)
        head = message if size == INCOMPLETE else message[:size]
        body_bytes, is_chunked = (
            http_heads.parse_number(find_header(head, CONTENT_LENGTH)[0]),
            find_header(head, TRANSFER_ENCODING)[1],
        )
        to = put_number_field(out, to, number)
        if entry.kind == REQUEST:
            to = _put_request_fields(out, to, head, size != INCOMPLETE)
            if size != INCOMPLETE and not is_chunked and not find_header(head, CONTENT_LENGTH)[1]:
                body_bytes = 0
        else:
            for _ in range(7):  # the fields of a request
                out[to] = TAB
                to += 1
        to = put_number_field(out, to, -1 if entry.kind == REQUEST else http_heads.read_status(head))
        value, is_there = find_header(head, _CONTENT_TYPE)
        to = put_text_field(out, to, value[trim(value, int64(0), _find(value, int64(_SEMICOLON)))], is_there)
        to = put_number_field(out, to, body_bytes)
        value, is_there = find_header(head, _DISPOSITION)
        to = put_text_field(out, to, value, is_there)
        body = message[find_line_end(message, len(head)) + 1 if is_chunked else len(head) :]
        to = put_number_field(out, to, int64(len(body) >= 2 and body[0] == _M and body[1] == _Z))
        lines.end_line(out, to)
    return len(messages), to
