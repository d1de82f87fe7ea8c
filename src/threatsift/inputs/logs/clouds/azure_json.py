"""Azure's NSG and VNet flow logs, whose flows are strings deep inside JSON records, as CSV."""

import re
from collections.abc import Iterator
from typing import Any

from threatsift.inputs.streams import Stream
from threatsift.inputs.tables import json_array

OPENING = re.compile(rb'\s*\{[^\0]{0,4096}?[{,]\s*"flowTuples"\s*:\s*\[')
_HEADER = b"start,end,src,dst,src_port,dst_port,protocol,observer,tuple_state,"
_HEADER += b"fwd_packets,fwd_bytes,bwd_packets,bwd_bytes\n"
_ENVELOPE = r'\{\s*"records"\s*:\s*\['
_BETWEEN = re.compile(rf"(?:[\s,\[\]}}]+|{_ENVELOPE})*")
_TUPLE = re.compile(r"[\w.:,]+", re.ASCII)
_NSG_PROTOCOLS = {"T": "tcp", "U": "udp"}
# Past this many open flows, a flow is still read, but begins at the time of its counts.
_MOST_OPEN = 500_000


def convert_to_csv(stream: Stream) -> Iterator[bytes]:
    """Yield a header, and a row for each tuple."""
    head = stream.peek(256).decode(errors="replace").lstrip()
    closing = "]}" if re.match(_ENVELOPE, head) else ""
    since: dict[str, str] = {}
    yield _HEADER
    for batch in json_array.read_items(stream, _BETWEEN, closing):
        rows = [_build_row(text, since) for record, _ in batch for text in _find_tuples(record)]
        if rows:
            yield "".join(rows).encode()


def _find_tuples(record: Any) -> Iterator[Any]:
    waiting = [record]
    while waiting:
        value = waiting.pop()
        if isinstance(value, list):
            waiting.extend(reversed(value))
        elif isinstance(value, dict):
            tuples = value.pop("flowTuples", None)
            if isinstance(tuples, list):
                yield from tuples
            waiting.extend(reversed(value.values()))


def _build_row(text: Any, since: dict[str, str]) -> str:
    """Convert one tuple. A flow has one where it begins (B), and others with its counts: going on (C) or ended (E)."""
    cells = text.split(",") if isinstance(text, str) and _TUPLE.fullmatch(text) else []
    if len(cells) not in (8, 13):
        return "damaged tuple\n"
    time, *ends, protocol, direction = cells[:7]
    # NSG logs have a decision, A or D, and from version 2 on a state. VNet logs have D as one of the states.
    state = cells[8] if cells[7] == "A" and len(cells) > 8 else cells[7]
    key = ",".join(cells[1:7])
    start = since.pop(key, time) if state in ("C", "E") else time
    if state in ("B", "C") and len(since) < _MOST_OPEN:
        since[key] = time
    counts = cells[9:] or [""] * 4
    return ",".join([start, time, *ends, _NSG_PROTOCOLS.get(protocol, protocol), direction, state, *counts]) + "\n"
