"""The wanted fields of a block of JSON lines as columns.

Polars reads the block, but refuses all of it for one bad line. So the lines that look cut are set aside for Python's
parser, which judges them one by one.
"""

import json
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from threatsift._util.arrays import Array
from threatsift.inputs.streams import mend_json_escapes

Path = tuple[str, ...]
Types = Mapping[Path, type[pl.DataType]]

REMARKS = (b"#", b"//", b"```")
_SURROGATE = re.compile(rb"\\u[dD][89a-fA-F]")


class JsonBlock(NamedTuple):
    """The records of one block. `frame` has those that `is_read` marks as readable, where None means all."""

    frame: pl.DataFrame
    is_read: pl.Series | None = None


def read_json_block(
    block: bytes, paths: Mapping[str, Path], types: Types | None = None, expects_damage: bool = False
) -> JsonBlock:
    """Read the fields at these paths as text, or in their `types` if all the values have those."""
    if b"\\" in block and _SURROGATE.search(block):
        block = mend_json_escapes(block.decode(errors="replace")).encode()
    if not expects_damage:
        with suppress(pl.exceptions.PolarsError):
            return JsonBlock(_read_objects(block, paths, types or {}))
    block = block if block.isascii() else block.decode(errors="replace").encode()
    bounds, looks_whole = _find_whole_lines(block)
    cuts = [0, *bounds[~looks_whole].ravel().tolist(), len(block)]
    text = b"".join(memoryview(block)[start:end] for start, end in zip(cuts[::2], cuts[1::2], strict=True))
    for each in (types, {}) if types else ({},):
        with suppress(pl.exceptions.PolarsError):
            return _add_other_lines(_read_objects(text, paths, each), block, bounds, looks_whole, paths)
    nothing = pl.DataFrame(schema=dict.fromkeys(paths, pl.String))
    return _add_other_lines(nothing, block, bounds, looks_whole & False, paths)


def parse_json(text: bytes) -> Any:
    """Parse one JSON value, or return None if it is not valid."""
    try:
        return json.loads(mend_json_escapes(text.decode(errors="replace")))
    except (ValueError, RecursionError):
        return None


def parse_record(line: bytes) -> dict[str, Any] | None:
    """Parse one JSON object, or return None if the line is anything else."""
    record = parse_json(line)
    return record if isinstance(record, dict) else None


def _read_objects(text: bytes, paths: Mapping[str, Path], types: Types) -> pl.DataFrame:
    frame = pl.read_ndjson(text, schema=_build_schema(paths.values(), types))
    columns = {}
    for name, (outer, *inner) in paths.items():
        columns[name] = frame[outer]
        for field in inner:
            columns[name] = columns[name].struct.field(field)
        if columns[name].dtype.is_nested():
            raise pl.exceptions.SchemaError(f"{name} is an object in only some records")
    return pl.DataFrame(columns)


def _build_schema(paths: Iterable[Path], types: Types, depth: int = 0) -> dict[str, Any]:
    below: dict[str, list[Path]] = {}
    for path in paths:
        below.setdefault(path[depth], []).append(path)
    schema: dict[str, Any] = {}
    for name, group in below.items():
        deeper = [path for path in group if len(path) > depth + 1]
        schema[name] = pl.Struct(_build_schema(deeper, types, depth + 1)) if deeper else types.get(group[0], pl.String)
    return schema


def _find_whole_lines(block: bytes) -> tuple[Array, Array]:
    """Return where each line begins and ends, and whether it begins as an object may and closes all its braces."""
    text = np.frombuffer(block, np.uint8)
    starts = np.append(0, np.flatnonzero(text[:-1] == ord("\n")) + 1)[: len(text)]
    edges = np.append(starts, len(text))
    opened, closed = (np.diff(np.flatnonzero(text == brace).searchsorted(edges)) for brace in b"{}")
    return np.column_stack([starts, edges[1:]]), np.isin(text[starts], list(b"{ \t")) & (opened == closed) & (
        opened > 0
    )


def _add_other_lines(
    frame: pl.DataFrame, block: bytes, bounds: Array, is_in_frame: Array, paths: Mapping[str, Path]
) -> JsonBlock:
    """Parse the lines that the frame lacks, and put those that are records in their places."""
    others = np.flatnonzero(~is_in_frame)
    is_read, is_record = is_in_frame.copy(), np.ones(len(bounds), bool)
    rows = []
    for number, (start, end) in zip(others, bounds[others].tolist(), strict=True):
        line = block[start:end].decode().strip().encode()
        record = parse_record(line)
        is_read[number], is_record[number] = record is not None, line and not line.startswith(REMARKS)
        if record is not None:
            rows.append([_read_cell(record, path) for path in paths.values()])
    if rows:
        added = pl.DataFrame(rows, schema=dict.fromkeys(paths, pl.String), orient="row")
        order = np.append(np.flatnonzero(is_in_frame), others[is_read[others]]).argsort()
        frame = pl.concat([frame, added], how="vertical_relaxed")[order]
    return JsonBlock(frame, pl.Series(is_read[is_record]) if len(others) else None)


def _read_cell(value: Any, path: Path) -> str | None:
    for name in path:
        value = value.get(name) if isinstance(value, dict) else None
    if value is None:
        return None
    return value if isinstance(value, str) else json.dumps(value)
