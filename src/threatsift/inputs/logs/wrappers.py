"""Taking a log's records out of what Splunk, Elastic, Docker or syslog put around each of them."""

import csv
import json
import re
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from itertools import chain
from typing import Any

import polars as pl

from threatsift.errors import InputError
from threatsift.inputs.logs.prefixes import have_prefix, strip_prefixes
from threatsift.inputs.logs.zeek.tsv import CONN_HEADER, CONN_ROW, FIELDS_LINE
from threatsift.inputs.streams import HEAD_BYTES, Stream
from threatsift.inputs.tables.interface import MAX_LINE_BYTES, join_lines, read_line_blocks, split_lines
from threatsift.inputs.tables.json_blocks import parse_json, read_json_block
from threatsift.inputs.tables.layout import allow_long_cells

# Such as syslog inside Splunk.
MAX_WRAPPERS = 3
_TOO_DEEP = f"is a log inside more than {MAX_WRAPPERS} wrappers, such as syslog's or Splunk's"
_DOCKER_LINE = re.compile(rb'\{"log":".*"stream":"std')
# Some collectors put the name of Zeek's log before each record.
_NAMED_RECORD = re.compile(rb'[\w-]+ - \{"')
# Security Onion parses Zeek's and Suricata's records into other fields, but keeps each in `message`.
_MONITORS_RECORD = re.compile(r'\{"(?:ts|timestamp|_path)":')
_ENVELOPE_KEY = re.compile(rb'"(?:_raw|_source|preview|hits|sourcetype|@timestamp|__REALTIME_TIMESTAMP)"\s*:')
_SEARCH_RESPONSE = re.compile(rb'\s*+\{[^\S\n]*+\n\s*+"(?:took|_scroll_id|pit_id)"\s*:')
_RAW_COLUMN = re.compile(rb'(?:^|,)"?_raw"?(?:,|\r?$)')
_COLLECTOR_KEYS = {"event", "time", "host", "source", "sourcetype", "index", "fields"}
# A document with one of these was parsed already, so its `message` is only a remark.
_PARSED_KEYS = {"ts", "event_type", "destination", "destination.ip", "dest_ip", "dst_ip", "winlog"}

Unwrapper = Callable[[Stream], Iterator[bytes]]


def open_envelopes(stream: Stream) -> Stream:
    """Return the lines that Splunk, Elastic or Docker have put into documents, or else the same stream."""
    for depth in range(MAX_WRAPPERS + 1):
        unwrapper = _find_unwrapper(stream, stream.peek(HEAD_BYTES).lstrip())
        if not unwrapper:
            break
        if depth == MAX_WRAPPERS:
            raise InputError(_TOO_DEEP)
        stream = Stream(unwrapper(stream))
    return stream


def unwrap_rows(stream: Stream, was_in_envelopes: bool) -> Stream:
    """Return a table's rows without the prefixes of syslog or a container, and without envelopes inside those."""
    for depth in range(MAX_WRAPPERS + 1):
        line = stream.peek(HEAD_BYTES).lstrip().partition(b"\n")[0]
        if not (_NAMED_RECORD.match(line) or is_prefixed(line)):
            break
        if depth == MAX_WRAPPERS:
            raise InputError(_TOO_DEEP)
        stream = open_envelopes(Stream(_strip_prefixes(stream)))
    head = stream.peek(HEAD_BYTES)
    if CONN_ROW.match(head) and not FIELDS_LINE.search(head) and (depth or was_in_envelopes):
        # Collectors drop Zeek's header as a comment.
        return Stream(chain([CONN_HEADER], iter(stream.read, b"")))
    return stream


def is_prefixed(line: bytes) -> bool:
    """Say whether a line begins as syslog or a container's runtime begins it."""
    return not line.startswith((b"{", b"#")) and have_prefix(split_lines(line[:1024] + b"\n"))[0]


def _find_unwrapper(stream: Stream, head: bytes) -> Unwrapper | None:
    line, newline, _ = head.partition(b"\n")
    if _SEARCH_RESPONSE.match(head):
        return _unwrap_search_response
    if not line.startswith(b"{"):
        return _unwrap_splunk_csv if _RAW_COLUMN.search(line) else None
    if _DOCKER_LINE.match(line):
        return _unwrap_docker
    if not _ENVELOPE_KEY.search(line):
        return None
    line = line if newline else stream.peek(MAX_LINE_BYTES).lstrip().partition(b"\n")[0]
    return _unwrap_json if _find_contents(parse_json(line)) is not None else None


def _strip_prefixes(stream: Stream) -> Iterator[bytes]:
    is_json = None
    for block in read_line_blocks(stream):
        lines = split_lines(block)
        messages = strip_prefixes(lines).str.replace(r'^([\w-]+) - \{"', '{"_path":"$1","')
        is_json = messages.str.starts_with('{"').any() if is_json is None else is_json
        if is_json:
            # The same file holds what other programs say in prose.
            yield join_lines(messages.filter(messages.str.contains('{"', literal=True) | (messages == lines)))
        else:
            yield join_lines(messages.str.replace_all("#011", "\t", literal=True))  # as rsyslog spells tabs


def _unwrap_docker(stream: Stream) -> Iterator[bytes]:
    """Rewrite Docker's JSON file as the lines of Kubernetes' runtimes, which keep each message's time."""
    for block in read_line_blocks(stream):
        entries, is_read = read_json_block(block, {"time": ("time",), "log": ("log",)})
        # Docker cuts a long line into entries, of which only the last has the line end.
        begins = pl.col("log").str.ends_with("\n").shift(fill_value=True)
        prefix = pl.when(begins).then(pl.col("time") + " stdout F ").otherwise(pl.lit(""))
        yield entries.select((prefix + pl.col("log")).str.join("")).item().encode()
        if is_read is not None and not is_read.all():
            # These lines stand for the damaged entries, so that the log's reader counts them.
            yield b'{"log": damaged\n' * int((~is_read).sum())


def _unwrap_splunk_csv(stream: Stream) -> Iterator[bytes]:
    allow_long_cells()
    lines = (
        line.decode(errors="replace") for block in read_line_blocks(stream) for line in block.splitlines(keepends=True)
    )
    try:
        yield from (_write_line(row["_raw"] or "") for row in csv.DictReader(filter(str.strip, lines), strict=True))
    except (csv.Error, KeyError) as error:
        raise InputError(f"is not a valid CSV export from Splunk: {error}") from None


def _unwrap_json(stream: Stream) -> Iterator[bytes]:
    for block in read_line_blocks(stream):
        yield b"".join(map(_list_records, block.splitlines()))


def _unwrap_search_response(stream: Stream) -> Iterator[bytes]:
    text = stream.read(MAX_LINE_BYTES + 1)
    if len(text) > MAX_LINE_BYTES:
        raise InputError(f"is a search response longer than {MAX_LINE_BYTES >> 20} MB; export one hit a line")
    if parse_json(text) is None:
        raise InputError("is a search response that is not one complete JSON object")
    yield _list_records(text)


def _list_records(text: bytes) -> bytes:
    """Return the records in an envelope. What is none is passed on, so that the table counts it as unreadable."""
    contents = _find_contents(parse_json(text))
    return text + b"\n" if contents is None else b"".join(map(_write_line, contents))


def _find_contents(envelope: Any) -> list[Any] | None:
    match envelope:
        case {"preview": True}:  # Splunk repeats these in its final results
            return []
        case {"result": {"_raw": record}} | {"_raw": record} | {"preview": False, "result": record}:
            return [record]
        case {"preview": False, "results": list(results)} | {"hits": {"hits": list(results)}}:
            return [record for result in results for record in _find_contents(result) or [result]]
        case {"preview": False}:
            return []
        case {"_source": {"layers": _}}:  # tshark's packets
            return None
        case {"_source": dict(document)}:
            return _find_contents(document) or [document]
        case {"event": record} if envelope.keys() <= _COLLECTOR_KEYS:
            return [record]
        case {"__REALTIME_TIMESTAMP": str(time_us), "MESSAGE": message} if re.fullmatch("[0-9]{16}", time_us):
            return [_write_as_syslog(int(time_us), message, envelope)]
        case {"@timestamp": _, "event": {"original": str(record)}}:
            return [record.replace("\n", " ") if record.startswith("<Event") else record]
        case {"@timestamp": _, "message": str(record)} if _MONITORS_RECORD.match(record):
            return [record]
        case {"@timestamp": _, "message": str(record)} if not envelope.keys() & _PARSED_KEYS:
            return [record]
    return None


def _write_as_syslog(time_us: int, message: Any, entry: dict[str, Any]) -> str:
    """Write an entry of `journalctl -o json` as its line of syslog."""
    time = datetime.fromtimestamp(time_us / 1e6, UTC).isoformat()
    text = f"{time} {entry.get('_HOSTNAME', 'localhost')} {entry.get('SYSLOG_IDENTIFIER', 'unknown')}: {message}"
    return text.replace("\n", " ")


def _write_line(record: Any) -> bytes:
    return (record if isinstance(record, str) else json.dumps(record)).encode().rstrip(b"\r\n") + b"\n"
