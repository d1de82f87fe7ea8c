"""One JSON object a line. Fields of nested objects are columns named `outer.middle.inner`."""

from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any

import polars as pl
import re2

from threatsift._util.threads import run_ahead
from threatsift.inputs.counts import ReadCounts
from threatsift.inputs.interface import group_into_batches
from threatsift.inputs.streams import HEAD_BYTES, Stream
from threatsift.inputs.tables.interface import Table, find_newline, read_line_blocks
from threatsift.inputs.tables.json_blocks import JsonBlock, Path, Types, parse_record, read_json_block
from threatsift.records.needs import make_column_key
from threatsift.tables.records import make_nulls

# An object that lies deeper than this is one cell of text.
MAX_DEPTH = 8
_ROWS_AT_ONCE, _MOST_BLOCKS_AT_ONCE = 60_000, 4
_TYPES: dict[type, type[pl.DataType]] = {bool: pl.Boolean, int: pl.Int64, float: pl.Float64}


class JsonLinesTable(Table):
    """A table of JSON lines, any of which may bring new fields."""

    container = "json"
    is_open_ended = True

    def __init__(self, stream: Stream, head: bytes, counts: ReadCounts) -> None:
        super().__init__(counts)
        self._stream = stream
        self._newline = find_newline(head)
        self._is_long = len(head) >= HEAD_BYTES
        # The latest value of each field in the first records.
        self._examples: dict[Path, Any] = {}
        for record in filter(None, map(parse_record, head.splitlines())):
            _note_leaves(record, (), self._examples)
        self._paths = {".".join(path): path for path in self._examples}
        self.columns = list(self._paths)

    def expect(self, *paths: Path) -> None:
        """Add fields that the first records need not have, since JSON logs leave out what is unset."""
        known = set(map(make_column_key, self.columns))
        self._paths.update({".".join(path): path for path in paths if make_column_key("".join(path)) not in known})
        self.columns = list(self._paths)

    def read_frames(self, columns: Sequence[str], large_cells: bool = False) -> Iterator[pl.DataFrame]:
        blocks = self._read_blocks({name: self._paths.get(name, (name,)) for name in columns})
        blocks = run_ahead(blocks) if self._is_long and not large_cells else blocks
        # A block has few rows, since JSON is wordy, and much of the cost of using a frame does not depend on its size.
        for group in group_into_batches(blocks, 1 if large_cells else _ROWS_AT_ONCE, _weigh_block):
            frame = pl.concat((block.frame for block in group), how="vertical_relaxed")
            for block in group:
                if block.is_read is not None:
                    self._count_unreadable(block.is_read)
                self.counts.records += block.frame.height
            yield frame

    def _read_blocks(self, paths: Mapping[str, Path]) -> Iterator[JsonBlock]:
        absent = {path[0] for path in paths.values()} - {path[0] for path in self._examples}
        types, has_damage = self._guess_types() if self.keeps_types else {}, False
        for text in read_line_blocks(self._stream, self._newline):
            text = text.replace(b"\r", b"\n") if self._newline == b"\r" else text
            # A field costs time even in the records that lack it, and most of those that are expected never come.
            absent -= _find_keys(text, absent)
            present = {name: path for name, path in paths.items() if path[0] not in absent} or paths
            frame, is_read = read_json_block(text, present, types, has_damage)
            # Once a field has had a value of another type, it is read as text.
            types = {path: types[path] for name, path in present.items() if frame[name].dtype == types.get(path)}
            has_damage, nulls = is_read is not None, make_nulls(frame.height)
            yield JsonBlock(pl.DataFrame({name: frame.get_column(name, default=nulls) for name in paths}), is_read)

    def _guess_types(self) -> Types:
        """Tell the fields that are no text. A float without a fraction may be a count, so its field is left as text."""
        return {
            path: _TYPES[type(value)]
            for path, value in self._examples.items()
            if type(value) in _TYPES and not (isinstance(value, float) and value.is_integer())
        }

    def _count_unreadable(self, is_read: pl.Series) -> None:
        unread = (~is_read).arg_true()
        if len(unread):
            damage = f"record {self.counts.records + unread[0] + 1:,} is not a complete JSON object"
            self.counts.records += len(unread)
            self.counts.skip("unreadable row", len(unread), damage)


def _weigh_block(block: JsonBlock) -> int:
    return max(block.frame.height, _ROWS_AT_ONCE // _MOST_BLOCKS_AT_ONCE)


def _find_keys(block: bytes, keys: set[str]) -> set[str]:
    """Return those of the keys that the block may hold."""
    # One search for them all is quick, and nearly always finds none.
    if not keys or not _compile_search(frozenset(keys)).search(block):
        return set()
    return {key for key in keys if f'"{key}"'.encode() in block}


@lru_cache(16)
def _compile_search(keys: frozenset[str]) -> Any:
    return re2.compile(b'"(?:%s)"\\s*:' % b"|".join(re2.escape(key.encode()) for key in keys))


def _note_leaves(record: dict[str, Any], above: Path, leaves: dict[Path, Any]) -> None:
    for name, value in record.items():
        if isinstance(value, dict) and len(above) + 1 < MAX_DEPTH:
            _note_leaves(value, (*above, name), leaves)
        else:
            leaves[*above, name] = value
