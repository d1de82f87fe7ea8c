"""One JSON object a line. Fields of nested objects are columns named `outer.middle.inner`."""

import json
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import polars as pl

from threatsift.inputs.counts import ReadCounts
from threatsift.inputs.streams import Stream, mend_json_escapes
from threatsift.inputs.tables.interface import Table, find_newline, line_blocks
from threatsift.records.needs import column_key

REMARKS = (b"#", b"//", b"```")
# An object that lies deeper than this is one cell of text.
MAX_DEPTH = 8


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
        known = set(map(column_key, self.columns))
        self._paths.update({".".join(path): path for path in paths if column_key("".join(path)) not in known})
        self.columns = list(self._paths)

    def frames(self, columns: Sequence[str], large_cells: bool = False) -> Iterator[pl.DataFrame]:
        paths = {name: self._paths.get(name, (name,)) for name in columns}
        for block in line_blocks(self._stream, self._newline):
            block = block.replace(b"\r", b"\n") if self._newline == b"\r" else block
            try:
                frame = _read_fast(block, paths)
            except pl.exceptions.PolarsError:
                frame = self._read_line_by_line(block, paths)
            self.counts.records += frame.height
            yield frame

    def _read_line_by_line(self, block: bytes, paths: dict[str, tuple[str, ...]]) -> pl.DataFrame:
        rows: list[list[str | None]] = []
        for line in filter(bytes.strip, block.split(b"\n")):
            if line.lstrip().startswith(REMARKS):
                continue
            if (record := _parse(line)) is None:
                self.counts.records += 1
                damage = f"record {self.counts.records + len(rows):,} is not a complete JSON object"
                self.counts.skip("unreadable row", damage=damage)
            else:
                rows.append([_read_cell(record, path) for path in paths.values()])
        return pl.DataFrame(rows, schema=dict.fromkeys(paths, pl.String), orient="row")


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


def _read_fast(block: bytes, paths: dict[str, tuple[str, ...]]) -> pl.DataFrame:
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
