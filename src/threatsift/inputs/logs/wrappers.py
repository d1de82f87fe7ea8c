"""Taking a log's records out of what Splunk, Elastic or syslog put around each of them."""

import csv
import json
import re
from collections.abc import Callable, Iterator
from itertools import chain
from typing import Any

from threatsift.errors import InputError
from threatsift.inputs.logs.zeek.tsv import CONN_HEADER, CONN_ROW, FIELDS_LINE
from threatsift.inputs.streams import HEAD_BYTES, Stream
from threatsift.inputs.tables.interface import MAX_LINE_BYTES, line_blocks
from threatsift.inputs.tables.json_lines import parse_json

# Such as syslog inside Splunk.
MAX_WRAPPERS = 3
_ISO_TIME = rb"\d{4}-\d\d-\d\dT[\d:.]+(?:Z|[-+][\d:]+)"
_RFC_5424 = rb'<\d+>1(?: \S+){5} (?:-|(?:\[(?:[^]"]|"(?:[^"\\]|\\.)*+")*+\])++) '
_RFC_3164 = rb"(?:<\d+>)?(?:[A-Z][a-z]{2} [ \d]?\d [\d:.]{8,15}|%b) (?:[\w.:-]+ )?[\w./-]+(?:\[\d+\])?: ?" % _ISO_TIME
SYSLOG_PREFIX = re.compile(rb"(?:%b|%b)(?:@cee: ?)?" % (_RFC_5424, _RFC_3164))
_ENVELOPE_KEY = re.compile(rb'"(?:_raw|_source|preview|hits|sourcetype|@timestamp)"\s*:')
_SEARCH_RESPONSE = re.compile(rb'\s*\{\s*\n\s*"(?:took|_scroll_id|pit_id)"\s*:')
_RAW_COLUMN = re.compile(rb'(?:^|,)"?_raw"?(?:,|\r?$)')
_COLLECTOR_KEYS = {"event", "time", "host", "source", "sourcetype", "index", "fields"}
# A document with one of these was parsed already, so its `message` is only a remark.
_PARSED_KEYS = {"ts", "event_type", "destination", "destination.ip", "dest_ip", "dst_ip"}

Unwrapper = Callable[[Stream], Iterator[bytes]]


def unwrap(stream: Stream) -> Stream:
    """The records inside, one a line, or the same stream if it has no wrapper.

    `open_table` calls it on decoded text, once a JSON array has become lines and before it picks a table format.
    """
    for depth in range(MAX_WRAPPERS + 1):
        head = stream.peek(HEAD_BYTES)
        if unwrapper := _unwrapper(stream, head.lstrip()):
            if depth == MAX_WRAPPERS:
                raise InputError(f"is a log inside more than {MAX_WRAPPERS} wrappers, such as syslog's or Splunk's")
            stream = Stream(unwrapper(stream))
        elif depth and CONN_ROW.match(head) and not FIELDS_LINE.search(head):
            # Collectors drop Zeek's header as a comment.
            return Stream(chain([CONN_HEADER], iter(stream.read, b"")))
        else:
            break
    return stream


def _unwrapper(stream: Stream, head: bytes) -> Unwrapper | None:
    line, newline, _ = head.partition(b"\n")
    if SYSLOG_PREFIX.match(line):
        return _from_syslog
    if _SEARCH_RESPONSE.match(head):
        return _from_search_response
    if not line.startswith(b"{"):
        return _from_splunk_csv if _RAW_COLUMN.search(line) else None
    if not _ENVELOPE_KEY.search(line):
        return None
    line = line if newline else stream.peek(MAX_LINE_BYTES).lstrip().partition(b"\n")[0]
    return _from_json if _contents(parse_json(line)) is not None else None


def _from_syslog(stream: Stream) -> Iterator[bytes]:
    messages = map(_message, stream.peek(HEAD_BYTES).splitlines())
    is_json = any(message.startswith(b'{"') for message in messages)
    for block in line_blocks(stream):
        lines = block.splitlines()
        if is_json:
            # The same file holds what other programs say in prose.
            pairs = zip(lines, map(_message, lines), strict=True)
            yield b"".join(message + b"\n" for line, message in pairs if b'{"' in message or message == line)
        else:
            yield b"".join(_message(line).replace(b"#011", b"\t") + b"\n" for line in lines)  # as rsyslog spells tabs


def _message(line: bytes) -> bytes:
    return line[prefix.end() :] if (prefix := SYSLOG_PREFIX.match(line)) else line


def _from_splunk_csv(stream: Stream) -> Iterator[bytes]:
    lines = (line.decode(errors="replace") for block in line_blocks(stream) for line in block.splitlines(keepends=True))
    try:
        yield from (_as_line(row["_raw"] or "") for row in csv.DictReader(filter(str.strip, lines), strict=True))
    except (csv.Error, KeyError) as error:
        raise InputError(f"is not a valid CSV export from Splunk: {error}") from None


def _from_json(stream: Stream) -> Iterator[bytes]:
    for block in line_blocks(stream):
        yield b"".join(map(_records, block.splitlines()))


def _from_search_response(stream: Stream) -> Iterator[bytes]:
    if len(text := stream.read(MAX_LINE_BYTES + 1)) > MAX_LINE_BYTES:
        raise InputError(f"is a search response longer than {MAX_LINE_BYTES >> 20} MB; export one hit a line")
    if parse_json(text) is None:
        raise InputError("is a search response that is not one complete JSON object")
    yield _records(text)


def _records(text: bytes) -> bytes:
    """What is no envelope is passed on, so that the table counts it as unreadable."""
    contents = _contents(parse_json(text))
    return text + b"\n" if contents is None else b"".join(map(_as_line, contents))


def _contents(envelope: Any) -> list[Any] | None:
    match envelope:
        case {"preview": True}:  # Splunk repeats these in its final results
            return []
        case {"result": {"_raw": record}} | {"_raw": record} | {"preview": False, "result": record}:
            return [record]
        case {"preview": False, "results": list(results)} | {"hits": {"hits": list(results)}}:
            return [record for result in results for record in _contents(result) or [result]]
        case {"preview": False}:
            return []
        case {"_source": {"layers": _}}:  # tshark's packets
            return None
        case {"_source": dict(document)}:
            return _contents(document) or [document]
        case {"event": record} if envelope.keys() <= _COLLECTOR_KEYS:
            return [record]
        case {"@timestamp": _, "event": {"original": str(record)}}:
            return [record]
        case {"@timestamp": _, "message": str(record)} if not envelope.keys() & _PARSED_KEYS:
            return [record]
    return None


def _as_line(record: Any) -> bytes:
    return (record if isinstance(record, str) else json.dumps(record)).encode().rstrip(b"\r\n") + b"\n"
