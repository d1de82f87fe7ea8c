"""One JSON object a line. Fields of nested objects are columns named `outer.middle.inner`."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import polars as pl

from threatsift.inputs.counts import ReadCounts
from threatsift.inputs.streams import Stream, mend_json_escapes
from threatsift.inputs.tables.interface import Table, find_newline, join_lines, line_blocks, split_lines
from threatsift.records.needs import make_column_key

REMARKS = (b"#", b"//", b"```")
_NO_RECORD = r"^(?:$|#|//|```)"
# An object that lies deeper than this is one cell of text.
MAX_DEPTH = 8


class JsonLinesTable(Table):
    container = "json"
    is_open_ended = True

    def __init__(self, stream: Stream, head: bytes, counts: ReadCounts) -> None:
        super().__init__(counts)
        self._stream = stream
        self._newline = find_newline(head)
        self._has_damage = False
        self._paths: dict[str, tuple[str, ...]] = {}
        for record in filter(None, map(_parse, head.splitlines())):
            self._paths.update({".".join(path): path for path in _walk_leaves(record)})
        self.columns = list(self._paths)
        self._first_keys = {path[0] for path in self._paths.values()}

    def expect(self, *paths: tuple[str, ...]) -> None:
        """Add fields that the first records need not have, since JSON logs leave out what is unset."""
        known = set(map(make_column_key, self.columns))
        self._paths.update({".".join(path): path for path in paths if make_column_key("".join(path)) not in known})
        self.columns = list(self._paths)

    def frames(self, columns: Sequence[str], large_cells: bool = False) -> Iterator[pl.DataFrame]:
        paths = {name: self._paths.get(name, (name,)) for name in columns}
        absent = {path[0] for path in paths.values()} - self._first_keys
        for block in line_blocks(self._stream, self._newline):
            block = block.replace(b"\r", b"\n") if self._newline == b"\r" else block
            # A field costs time even in the records that lack it, and most of those that are expected never come.
            absent -= _find_keys(block, absent)
            present = {name: path for name, path in paths.items() if path[0] not in absent} or paths
            frame, is_read = read_json_block(block, present, self._has_damage)
            nulls = pl.repeat(None, frame.height, dtype=pl.String, eager=True)
            frame = pl.DataFrame({name: frame[name] if name in present else nulls for name in paths})
            if is_read is not None:
                self._has_damage = not is_read.all()
                self._count_unreadable(is_read)
            self.counts.records += frame.height
            yield frame

    def _count_unreadable(self, is_read: pl.Series) -> None:
        unread = (~is_read).arg_true()
        if len(unread):
            damage = f"record {self.counts.records + unread[0] + 1:,} is not a complete JSON object"
            self.counts.records += len(unread)
            self.counts.skip("unreadable row", len(unread), damage)


def _find_keys(block: bytes, keys: set[str]) -> set[str]:
    """Return those of the keys that the block may hold."""
    if not keys:
        return keys
    try:
        text = pl.Series([block]).cast(pl.String)
    except pl.exceptions.PolarsError:
        return keys.copy()
    # One search for them all is quick, and nearly always finds none.
    if not text.str.contains_any([f'"{key}"' for key in keys]).item():
        return set()
    return {key for key in keys if f'"{key}"'.encode() in block}


def read_json_block(
    block: bytes, paths: Mapping[str, tuple[str, ...]], expects_damage: bool = False
) -> tuple[pl.DataFrame, pl.Series | None]:
    """Read the fields at these paths as text, and tell which records could be read. None means all.

    Polars refuses a whole block for one bad line, so the lines that look cut are then read one by one.
    """
    if not expects_damage:
        with suppress(pl.exceptions.PolarsError):
            return _read_fast(block, paths), None
    lines = split_lines(block).str.strip_chars()
    lines = lines.filter(~lines.str.contains(_NO_RECORD))
    looks_whole = lines.str.starts_with("{") & lines.str.ends_with("}")
    looks_whole &= lines.str.count_matches("{", literal=True) == lines.str.count_matches("}", literal=True)
    try:
        whole = _read_fast(join_lines(lines.filter(looks_whole)), paths)
    except pl.exceptions.PolarsError:
        whole, looks_whole = pl.DataFrame(schema=dict.fromkeys(paths, pl.String)), looks_whole & False
    doubtful = (~looks_whole).arg_true()
    records = [_parse(line.encode()) for line in lines.gather(doubtful)]
    is_read = looks_whole.clone().scatter(doubtful, pl.Series([each is not None for each in records], dtype=pl.Boolean))
    rows = [[_read_cell(record, path) for path in paths.values()] for record in records if record is not None]
    if not rows:
        return whole, is_read
    order = pl.concat([looks_whole.arg_true(), (is_read & ~looks_whole).arg_true()]).arg_sort()
    return pl.concat([whole, pl.DataFrame(rows, schema=whole.schema, orient="row")])[order], is_read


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


def _build_schema(paths: Iterable[tuple[str, ...]]) -> dict[str, Any]:
    below: dict[str, list[tuple[str, ...]]] = {}
    for path in paths:
        below.setdefault(path[0], []).append(path[1:])
    return {
        name: pl.Struct(_build_schema(filter(None, rest))) if any(rest) else pl.String for name, rest in below.items()
    }


def _read_fast(block: bytes, paths: Mapping[str, tuple[str, ...]]) -> pl.DataFrame:
    frame = pl.read_ndjson(block, schema=_build_schema(paths.values()))
    columns = {}
    for name, (outer, *inner) in paths.items():
        columns[name] = frame[outer]
        for field in inner:
            columns[name] = columns[name].struct.field(field)
        if columns[name].dtype != pl.String:
            raise pl.exceptions.SchemaError(f"{name} is an object in only some records")
    return pl.DataFrame(columns)


def _parse(line: bytes) -> dict[str, Any] | None:
    record = parse_json(line)
    return record if isinstance(record, dict) else None


def _read_cell(value: Any, path: tuple[str, ...]) -> str | None:
    for name in path:
        value = value.get(name) if isinstance(value, dict) else None
    if value is None:
        return None
    return value if isinstance(value, str) else json.dumps(value)
