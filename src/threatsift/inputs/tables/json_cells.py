"""The wanted fields of JSON lines as columns, read in two passes that build no objects.

The first checks each line, and notes where its wanted values are. The second copies those into their columns.
Polars' own reader takes four times as long, and refuses a whole block for one line that was cut.
"""

from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from threatsift._util.arrays import Array
from threatsift._util.kernels import draw_seed, find_slot, int64, make_hash_table, parser, routine
from threatsift.inputs.tables import json_syntax as syntax
from threatsift.inputs.tables.interface import make_nulls, split_text
from threatsift.inputs.tables.json_syntax import INVALID, read_byte, skip_spaces

Path = tuple[str, ...]

# Fields are numbered. The first is the line's own object.
_LINE, _UNWANTED = 0, -1
_DEEPEST, _SHORTEST_TEXT = 64, 16
# From an opening bracket to its closing one, in ASCII.
_TO_CLOSING = 2
_SLOT = np.dtype([("key", "u8"), ("field", "i8")])
_CELL = np.dtype([(name, "u4") for name in ("field", "kind", "row", "start", "end")])
_LEVEL = np.dtype([(name, "i8") for name in ("field", "start", "closing")])
# `line` is where the latest line with this field begins, plus 1. `cell` and `byte` are where its next cell goes.
_FIELD = np.dtype([(name, "i8") for name in ("is_wanted", "is_text", "line", "cells", "bytes", "cell", "byte")])


class JsonCells(NamedTuple):
    """`frame` has a row for each line that was read. `others` has each other line, with the number of rows above."""

    frame: pl.DataFrame
    others: list[tuple[int, bytes]]


def read_json_cells(block: bytes, paths: Mapping[str, Path], keeps_integers: bool = False) -> JsonCells:
    """Read the values at these paths as text. With `keeps_integers`, a column of nothing but counts holds numbers.

    Only lines that are one strictly valid object are read. Of two equal keys, the first counts.
    """
    if len(block) < _SHORTEST_TEXT or not block.endswith(b"\n"):
        block += b"\n" * _SHORTEST_TEXT
    text = np.frombuffer(block, np.uint8)
    numbers, index, seed = _index_fields(tuple(paths.values()))
    fields = np.zeros(len(numbers), _FIELD)
    fields["is_wanted"][[numbers[path] for path in paths.values()]] = True
    fields["is_text"] = not keeps_integers
    # Memory that is never written costs nothing, so these have room for the worst case.
    cells, others = np.empty(len(text) // 4, _CELL), np.empty((len(text) // 2, 3), np.uint32)
    key = np.empty(len(text), np.uint8)
    room = np.empty(_DEEPEST, _LEVEL), key, syntax.view_as_words(key)
    rows, used, unread = _find_cells(text, syntax.view_as_words(text), index, seed, room, fields, cells, others)
    columns = _build_columns(text, cells[:used], fields, rows)
    nulls = make_nulls(rows)
    frame = pl.DataFrame({name: columns.get(numbers[path], nulls) for name, path in paths.items()})
    return JsonCells(frame, [(row, block[start:end]) for row, start, end in others[:unread].tolist()])


@lru_cache(16)
def _index_fields(paths: Iterable[Path]) -> tuple[dict[Path, int], Array, np.uint64]:
    """Number the fields and the objects around them, and make the hash table that finds each by its object and key."""
    numbers: dict[Path, int] = {(): _LINE}
    for path in paths:
        for depth in range(1, len(path) + 1):
            numbers.setdefault(path[:depth], len(numbers))
    keys = [path[-1].encode(errors="replace") if path else b"" for path in numbers]
    words = syntax.view_as_words(np.frombuffer(b"".join(keys) + bytes(_SHORTEST_TEXT), np.uint8))
    index, seed = make_hash_table(2 * len(keys), _SLOT), draw_seed()
    _fill_index(words, np.cumsum(list(map(len, keys))), np.array([numbers[path[:-1]] for path in numbers]), index, seed)
    return numbers, index, seed


def _build_columns(text: Array, cells: Array, fields: Array, height: int) -> dict[int, pl.Series]:
    """Return the column of each field that has a value, by its number."""
    fields["bytes"] *= fields["is_text"]
    fields["cell"], fields["byte"] = (fields[name].cumsum() - fields[name] for name in ("cells", "bytes"))
    starts = fields[["cell", "byte"]].tolist()
    rows, integers = np.empty(len(cells), np.uint32), np.empty(len(cells), np.int64)
    letters = np.empty(fields["bytes"].sum() + 8, np.uint8)
    _copy_cells(text, cells, fields, height, rows, integers, letters)
    columns = {}
    for number in np.flatnonzero(fields["cells"]).tolist():
        (first, first_byte), field = starts[number], fields[number]
        if field["is_text"]:
            values = split_text(str(letters[first_byte : field["byte"] - 1].data, errors="replace"), field["cells"])
        else:
            values = pl.Series(integers[first : field["cell"]].copy())
        columns[number] = values if len(values) == height else _spread(values, rows[first : field["cell"]], height)
    return columns


def _spread(values: pl.Series, rows: Array, height: int) -> pl.Series:
    """Put values into these rows of a column that is otherwise null."""
    positions = np.full(height, len(values), np.uint32)
    positions[rows] = np.arange(len(values))
    return values.append(pl.Series([None], dtype=values.dtype)).gather(positions)


@parser
def _hash_key(words: Array, start: int, end: int, outer: int, seed: Any) -> Any:
    return syntax.hash_text(words, start, end, seed * np.uint64(2 * outer + 1))


@routine
def _fill_index(words: Array, ends: Array, outers: Array, index: Array, seed: Any) -> None:
    for field in range(1, len(ends)):
        key = _hash_key(words, ends[field - 1], ends[field], outers[field], seed)
        slot = index[find_slot(index, key)]
        slot.key, slot.field = key, field


@routine
def _find_cells(
    text: Array, words: Array, index: Array, seed: Any, room: Any, fields: Array, cells: Array, others: Array
) -> tuple[int, int, int]:
    """Fill `cells` and `others`, and return the numbers of rows, of cells and of other lines."""
    at = rows = used = unread = 0
    while at < len(text):
        start = at = skip_spaces(text, at)
        if text[start] != syntax.NEWLINE:
            at, last = _read_line(text, words, start, index, seed, room, fields, cells, used)
            if at == INVALID:
                at = start
                while text[at] != syntax.NEWLINE:
                    at += 1
                others[unread, 0], others[unread, 1], others[unread, 2] = rows, start, at
                unread += 1
            else:
                _count_cells(cells[used:last], rows, fields)
                rows, used = rows + 1, last
        at += 1
    return rows, used, unread


@parser
def _count_cells(cells: Array, row: int, fields: Array) -> None:
    for number in range(len(cells)):
        cell = cells[number]
        field, cell.row = fields[cell.field], row
        field.cells += 1
        field.bytes += (int64(cell.end) - int64(cell.start)) * (2 if cell.kind == syntax.NESTED else 1) + 1
        field.is_text |= cell.kind != syntax.INTEGER


@parser
def _read_line(
    text: Array, words: Array, at: int, index: Array, seed: Any, room: Any, fields: Array, cells: Array, used: int
) -> tuple[int, int]:
    """Add a line's cells from `used` on. Return where the line ends, or `INVALID`, and where its cells do."""
    if text[at] != syntax.OBJECT:
        return INVALID, used
    levels, line, depth, field = room[0], at + 1, -1, _LINE
    while True:
        # A value of `field` begins here.
        byte = read_byte(text, at)
        opens = byte in (syntax.OBJECT, syntax.ARRAY)
        if opens:
            if depth + 1 == len(levels):
                return INVALID, used
            depth += 1
            levels[depth].field, levels[depth].start, levels[depth].closing = field, at, byte + _TO_CLOSING
            at += 1
        elif byte == syntax.QUOTE:
            kind, end = syntax.skip_string(text, words, at + 1)
            if end == INVALID:
                return INVALID, used
            used, at = _add_cell(cells, used, fields, field, kind, at + 1, end), end + 1
        else:
            kind, last, end = syntax.skip_literal(text, words, at)
            if end == INVALID:
                return INVALID, used
            used, at = _add_cell(cells, used, fields, field, kind, at, last), end
        at, level = skip_spaces(text, at), levels[np.uint64(depth)]
        while read_byte(text, at) == level.closing:
            used = _add_cell(cells, used, fields, level.field, syntax.NESTED, level.start, at + 1)
            at, depth, opens = skip_spaces(text, at + 1), depth - 1, False
            if depth < 0:
                return at if text[at] == syntax.NEWLINE else INVALID, used
            level = levels[depth]
        if not opens:
            if read_byte(text, at) != syntax.COMMA:
                return INVALID, used
            at = skip_spaces(text, at + 1)
        field = _UNWANTED
        if level.closing == syntax.OBJECT + _TO_CLOSING:
            field, at = _read_key(text, words, at, level.field, index, seed, room)
            if at == INVALID:
                return INVALID, used
            if field != _UNWANTED:
                state = fields[np.uint64(field)]
                field, state.line = _UNWANTED if state.line == line else field, line


@parser
def _read_key(text: Array, words: Array, at: int, outer: int, index: Array, seed: Any, room: Any) -> tuple[int, int]:
    """Return the field of the key that begins here, and where its value begins."""
    if read_byte(text, at) != syntax.QUOTE:
        return _UNWANTED, INVALID
    kind, end = syntax.skip_string(text, words, at + 1)
    if end == INVALID:
        return _UNWANTED, INVALID
    field = _UNWANTED
    if outer != _UNWANTED:
        if kind == syntax.ESCAPED:
            key = _hash_key(room[2], 0, syntax.write_unescaped(text, at + 1, end, False, room[1], 0), outer, seed)
        else:
            key = _hash_key(words, at + 1, end, outer, seed)
        slot = index[find_slot(index, key)]
        field = slot.field if slot.key else _UNWANTED
    at = skip_spaces(text, end + 1)
    return field, skip_spaces(text, at + 1) if read_byte(text, at) == syntax.COLON else INVALID


@parser
def _add_cell(cells: Array, used: int, fields: Array, field: int, kind: int, start: int, end: int) -> int:
    if field == _UNWANTED or kind == syntax.NULL or not fields[np.uint64(field)].is_wanted:
        return used
    cell = cells[np.uint64(used)]
    cell.field, cell.kind, cell.start, cell.end = field, kind, start, end
    return used + 1


@routine
def _copy_cells(
    text: Array, cells: Array, fields: Array, height: int, rows: Array, integers: Array, letters: Array
) -> None:
    """Put each cell behind the earlier ones of its field. A NUL ends each text."""
    for number in range(len(cells)):
        cell = cells[number]
        field, start, end = fields[cell.field], int64(cell.start), int64(cell.end)
        if field.cells < height:
            rows[field.cell] = cell.row
        if field.is_text:
            used = field.byte
            if cell.kind <= syntax.PLAIN:
                for at in range(start, end):
                    letters[np.uint64(used)] = read_byte(text, at)
                    used += 1
            else:
                used = syntax.write_unescaped(text, start, end, cell.kind == syntax.NESTED, letters, used)
            letters[used], field.byte = 0, used + 1
        else:
            integers[field.cell] = syntax.read_integer(text, start, end)
        field.cell += 1
