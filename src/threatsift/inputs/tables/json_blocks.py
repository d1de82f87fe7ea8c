"""The wanted fields of a block of JSON lines as columns.

Polars reads the block, but refuses all of it for one bad line. So the lines that look cut are set aside for Python's
parser, which judges them one by one.
"""

import json
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import polars as pl

from threatsift.inputs.streams import mend_json_escapes
from threatsift.inputs.tables.interface import join_lines, split_lines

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
    lines = split_lines(block).str.strip_chars()
    looks_whole = lines.str.starts_with("{") & lines.str.ends_with("}")
    looks_whole &= lines.str.count_matches("{", literal=True) == lines.str.count_matches("}", literal=True)
    text = join_lines(lines.filter(looks_whole))
    for each in (types, {}) if types else ({},):
        with suppress(pl.exceptions.PolarsError):
            return _add_other_lines(_read_objects(text, paths, each), lines, looks_whole, paths)
    return _add_other_lines(pl.DataFrame(schema=dict.fromkeys(paths, pl.String)), lines, looks_whole & False, paths)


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


def _add_other_lines(
    frame: pl.DataFrame, lines: pl.Series, is_in_frame: pl.Series, paths: Mapping[str, Path]
) -> JsonBlock:
    """Parse the lines that the frame lacks, and put those that are records in their places."""
    others = (~is_in_frame).arg_true()
    is_record: list[bool | None] = []
    rows = []
    for line in map(str.encode, lines.gather(others)):
        record = parse_record(line)
        is_record.append(record is not None if line and not line.startswith(REMARKS) else None)
        if record is not None:
            rows.append([_read_cell(record, path) for path in paths.values()])
    is_read = is_in_frame.clone().scatter(others, pl.Series(is_record, dtype=pl.Boolean))
    if rows:
        added = pl.DataFrame(rows, schema=dict.fromkeys(paths, pl.String), orient="row")
        order = pl.concat([is_in_frame.arg_true(), (is_read & ~is_in_frame).arg_true()]).arg_sort()
        frame = pl.concat([frame, added], how="vertical_relaxed")[order]
    return JsonBlock(frame, is_read.drop_nulls() if len(others) else None)


def _read_cell(value: Any, path: Path) -> str | None:
    for name in path:
        value = value.get(name) if isinstance(value, dict) else None
    if value is None:
        return None
    return value if isinstance(value, str) else json.dumps(value)
