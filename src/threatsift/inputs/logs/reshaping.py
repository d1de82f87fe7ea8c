"""Logs that are tables in all but their syntax, rewritten on the fly as delimited text or JSON lines."""

import re
from collections.abc import Iterator
from itertools import chain

from threatsift.errors import InputError
from threatsift.inputs.logs.argus import text as argus_text
from threatsift.inputs.logs.clouds import azure_json
from threatsift.inputs.streams import Stream
from threatsift.inputs.tables.interface import line_blocks

_HEAD_BYTES = 8192
_AWS_HEADER = re.compile(rb"^(?=[-a-z0-9 ]*\bsrcaddr\b)(?=[-a-z0-9 ]*\bdstaddr\b)[-a-z0-9 ]+\r?$", re.MULTILINE)
_AWS_DEFAULT_FIELDS = (
    b"version,account-id,interface-id,srcaddr,dstaddr,srcport,dstport,protocol,packets,bytes,start,end,action,"
    b"log-status\n"
)
# CloudWatch keeps no header, and its exports put the time of the event before each record.
_EVENT_TIME = rb"\d{4}-\d\d-\d\dT[\d:.]+Z "
_AWS_DEFAULT_ROW = re.compile(rb"\s*(%b)?2 \w+ eni-\w+( \S+){10} (OK|NODATA|SKIPDATA)\r?(\n|\Z)" % _EVENT_TIME)
_AWS_OTHER_ROW = re.compile(rb"\s*(?=.*\beni-[0-9a-f]{8})(?=.* \d{10}\b)[-\w.:]+( [-\w.:]+){5,}\r?\n")
_NFDUMP_JSON = re.compile(rb'\s*\{[^\n]*"export_sysid"')


def reshaped(stream: Stream) -> Stream:
    head = stream.peek(_HEAD_BYTES)
    if azure_json.OPENING.match(head):
        return Stream(azure_json.as_csv(stream))
    if _NFDUMP_JSON.match(head):
        return Stream(_replaced(stream, rb'(?<="(?:src|dst))[46](?=_addr")', b""))
    if header := argus_text.HEADER.search(head):
        return Stream(argus_text.as_tsv(stream, header))
    if header := _AWS_HEADER.search(head):
        stream.skip(header.start())
        return Stream(_with_commas(stream))
    if _AWS_DEFAULT_ROW.match(head):
        rows = Stream(_replaced(stream, rb"(?m)^" + _EVENT_TIME, b""))
        return Stream(chain([_AWS_DEFAULT_FIELDS], _with_commas(rows)))
    if _AWS_OTHER_ROW.match(head):
        raise InputError("is an AWS flow log in a custom format; add a first line that names its fields")
    return stream


def _replaced(stream: Stream, pattern: bytes, replacement: bytes) -> Iterator[bytes]:
    return (re.sub(pattern, replacement, block) for block in line_blocks(stream))


def _with_commas(stream: Stream) -> Iterator[bytes]:
    return (piece.replace(b" ", b",") for piece in iter(stream.read, b""))
