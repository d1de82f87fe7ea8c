"""Python objects as inputs: frames, bytes and binary files."""

import io
import os
import sys
from collections.abc import Iterable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any, BinaryIO, TypeAlias, Union

from threatsift._util.files import PathLike
from threatsift.errors import InputError, UsageError
from threatsift.inputs.sources import Content, Source
from threatsift.inputs.streams import read_pieces

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl

Input: TypeAlias = Union[
    PathLike, bytes, bytearray, memoryview, BinaryIO, "pl.DataFrame", "pl.LazyFrame", "pd.DataFrame"
]

_PANDAS_ROWS = 50_000
_LONGEST_PATH = 4096


def name_inputs(inputs: Iterable[Any]) -> list[str | Source]:
    """Return paths as names, and any other input as a source that is called after its type and position."""
    flat = [each for group in inputs for each in ([group] if _is_one(group) else group)]
    return [_name_input(each, position) for position, each in enumerate(flat, 1)]


def _is_one(given: Any) -> bool:
    is_plain = isinstance(given, str | bytes | bytearray | memoryview | dict) or not isinstance(given, Iterable)
    return is_plain or hasattr(given, "read") or _is_frame(given, "polars") or _is_frame(given, "pandas")


def _is_frame(given: Any, library: str) -> bool:
    # Whoever has a frame has imported its library.
    module = sys.modules.get(library)
    return isinstance(
        given, tuple(getattr(module, name) for name in ("DataFrame", "LazyFrame") if hasattr(module, name))
    )


def _name_input(given: Any, position: int) -> str | Source:
    if isinstance(given, str | os.PathLike):
        return _check_path(os.fsdecode(given))
    name = f"<{type(given).__name__} {position}>"
    if isinstance(given, bytes | bytearray | memoryview):
        return Source(name, content=Content(lambda: read_pieces(io.BytesIO(given)), len(given)))
    if _is_frame(given, "polars"):
        return Source(name, content=Content(partial(_write_parquet, given)))
    if _is_frame(given, "pandas"):
        return Source(name, content=Content(partial(_write_csv, given)))
    if not hasattr(given, "read"):
        raise UsageError(f"input {position} is a {type(given).__name__}; give a path, a frame, bytes or a binary file")
    if isinstance(given.read(0), str):
        raise UsageError(f"input {position} is a text file; open it with mode 'rb'")
    own_name = getattr(given, "name", None)
    return Source(
        own_name if own_name and isinstance(own_name, str) else name, content=Content(partial(read_pieces, given))
    )


def _check_path(text: str) -> str:
    is_content = "\n" in text or "\0" in text or text.startswith(("<", "{")) or len(text) > _LONGEST_PATH
    if is_content and not Source(text).is_url and not os.path.exists(text):  # noqa: PTH110 (it never raises)
        raise InputError(f"a string is always a path, and {text[:30]!r}… is none; to scan the text, pass text.encode()")
    return text


def _write_parquet(frame: "pl.DataFrame | pl.LazyFrame") -> Iterator[bytes]:
    file = io.BytesIO()
    frame.lazy().collect().write_parquet(file, compression="lz4")
    file.seek(0)
    yield from read_pieces(file)


def _write_csv(frame: "pd.DataFrame") -> Iterator[bytes]:
    """Yield a pandas frame as CSV, which needs no pyarrow. A named index is data, as after `set_index("ts")`."""
    has_index = any(name is not None and name not in frame.columns for name in frame.index.names)
    for start in range(0, len(frame) or 1, _PANDAS_ROWS):
        rows = frame.iloc[start : start + _PANDAS_ROWS].copy()
        for name in rows.select_dtypes("timedelta").columns:
            rows[name] = rows[name].dt.total_seconds()
        yield rows.to_csv(index=has_index, header=start == 0).encode(errors="replace")
