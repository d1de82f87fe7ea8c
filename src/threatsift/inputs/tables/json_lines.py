"""One JSON object a line. Fields of nested objects are columns named `outer.middle.inner`."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from threatsift.inputs.counts import ReadCounts
from threatsift.inputs.interface import group_into_batches
from threatsift.inputs.streams import Stream, mend_json_escapes
from threatsift.inputs.tables.interface import Table, find_newline, line_blocks
from threatsift.records.needs import make_column_key

REMARKS = (b"#", b"//", b"```")
# An object that lies deeper than this is one cell of text.
MAX_DEPTH = 8
_ROWS_AT_ONCE, _MOST_BLOCKS_AT_ONCE = 60_000, 4


class JsonLinesTable(Table):
    container = "json"
    is_open_ended = True

    def __init__(self, stream: Stream, head: bytes, counts: ReadCounts) -> None:
        super().__init__(counts)
        self._stream = stream
        self._newline = find_newline(head)
        self._paths: dict[str, tuple[str, ...]] = {}
        for record in filter(None, map(_parse, head.splitlines())):
            self._paths.update({".".join(path): path for path in _walk_leaves(record)})
        self.columns = list(self._paths)

    def expect(self, *paths: tuple[str, ...]) -> None:
        """Add fields that the first records need not have, since JSON logs leave out what is unset."""
        known = set(map(make_column_key, self.columns))
        self._paths.update({".".join(path): path for path in paths if make_column_key("".join(path)) not in known})
        self.columns = list(self._paths)

    def frames(self, columns: Sequence[str], large_cells: bool = False) -> Iterator[pl.DataFrame]:
        paths = {name: self._paths.get(name, (name,)) for name in columns}
        parts = (self._read_block(block, paths) for block in line_blocks(self._stream, self._newline))
        # A block has few rows, since JSON is wordy, and much of the cost of using a frame does not depend on its size.
        for group in group_into_batches(parts, 1 if large_cells else _ROWS_AT_ONCE, _weigh_part):
            frame = pl.concat((part for part, _ in group), how="vertical_relaxed")
            for part, is_read in group:
                if is_read is not None:
                    self._count_unreadable(is_read)
                self.counts.records += part.height
            yield frame

    def _read_block(self, block: bytes, paths: Mapping[str, tuple[str, ...]]) -> tuple[pl.DataFrame, pl.Series | None]:
        block = block.replace(b"\r", b"\n") if self._newline == b"\r" else block
        return read_json_block(block, paths, self.keeps_integers)

    def _count_unreadable(self, is_read: pl.Series) -> None:
        unread = (~is_read).arg_true()
        if len(unread):
            damage = f"record {self.counts.records + unread[0] + 1:,} is not a complete JSON object"
            self.counts.records += len(unread)
            self.counts.skip("unreadable row", len(unread), damage)


def _weigh_part(part: tuple[pl.DataFrame, pl.Series | None]) -> int:
    return max(part[0].height, _ROWS_AT_ONCE // _MOST_BLOCKS_AT_ONCE)


def read_json_block(
    block: bytes, paths: Mapping[str, tuple[str, ...]], keeps_integers: bool = False
) -> tuple[pl.DataFrame, pl.Series | None]:
    """Read the fields at these paths as text, and tell which records could be read. None means all.

    The lines that are not strictly JSON go to Python's parser, which also takes such words as NaN.
    """
    from threatsift.inputs.tables.json_cells import read_json_cells  # other tables need no kernel

    frame, others = read_json_cells(block, paths, keeps_integers)
    above, is_object, rows = [], [], []
    for count, line in others:
        line = line.decode(errors="replace").strip().encode()
        if line and not line.startswith(REMARKS):
            record = _parse(line)
            above.append(count)
            is_object.append(record is not None)
            if record is not None:
                rows.append([_read_cell(record, path) for path in paths.values()])
    if not above:
        return frame, None
    if rows:
        added = pl.DataFrame(rows, schema=dict.fromkeys(paths, pl.String), orient="row")
        order = np.insert(np.arange(frame.height), np.compress(is_object, above), frame.height + np.arange(len(rows)))
        frame = pl.concat([frame.cast(pl.String), added])[order]
    return frame, pl.Series(np.insert(np.ones(frame.height - len(rows), bool), above, is_object))


def parse_json(text: bytes) -> Any:
    """Parse one JSON value, or return None if it is not valid."""
    try:
        return json.loads(mend_json_escapes(text.decode(errors="replace")))
    except (ValueError, RecursionError):
        return None


def _walk_leaves(record: dict[str, Any], above: tuple[str, ...] = ()) -> Iterator[tuple[str, ...]]:
    for name, value in record.items():
        if isinstance(value, dict) and len(above) + 1 < MAX_DEPTH:
            yield from _walk_leaves(value, (*above, name))
        else:
            yield (*above, name)


def _parse(line: bytes) -> dict[str, Any] | None:
    record = parse_json(line)
    return record if isinstance(record, dict) else None


def _read_cell(value: Any, path: tuple[str, ...]) -> str | None:
    for name in path:
        value = value.get(name) if isinstance(value, dict) else None
    if value is None:
        return None
    return value if isinstance(value, str) else json.dumps(value)
