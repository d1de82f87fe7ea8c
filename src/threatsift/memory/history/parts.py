"""Writing and reading the files of a history."""

import io
import secrets
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import polars as pl

from threatsift._util.arrays import Array
from threatsift._util.times import DAY_US
from threatsift.errors import StateError
from threatsift.memory.history.catalog import Catalog, Part, sync_to_disk
from threatsift.memory.history.layout import LAYOUTS
from threatsift.memory.history.record_ids import pack_ids, unpack_ids
from threatsift.tables.records import or_zero

col = pl.col
# Parquet's readers skip a group of rows by its least and greatest values. Rows lie on shelves by the length of their
# name, and on each shelf by host, so a search for a name or for a host reads only about a quarter of a large file.
# `seen` lies in the order of its values. Smaller groups would make the files larger and slower to open.
GROUP_ROWS, _SHELVES = 10_000, 4
_UNITS_US = {"s": 1_000_000, "ms": 1000}


def write_part(folder: Path, table: str, day: int, rows: pl.DataFrame, ids: Array | None = None) -> Part:
    """Write one day's rows of a table, and the ids of their records. They count only once a catalog lists them."""
    first_us, last_us = rows.select(col("first_us").min(), col("last_us").max()).row(0)
    has_overflow = "is_overflow" in rows and rows["is_overflow"].any()
    part = Part(
        table, day, secrets.token_hex(6), rows.height, 0 if ids is None else len(ids), first_us, last_us, has_overflow
    )
    path = folder / part.path
    for each in (path.parent.parent, path.parent):
        each.mkdir(0o700, exist_ok=True)
    rows = _pack_times(rows.select(*LAYOUTS[table].schema), day, LAYOUTS[table].time_unit)
    rows = rows.sort("kind", "peer_low", "name", maintain_order=True) if table == "seen" else _shelve(rows)
    _write_file(path, rows, GROUP_ROWS)
    if ids is not None:
        _write_file(folder / part.ids_path, pack_ids(ids), group_rows=6)
    for each in (path.parent, path.parent.parent):
        sync_to_disk(each)
    return part


def _shelve(rows: pl.DataFrame) -> pl.DataFrame:
    """Sort the rows. Every second shelf runs backwards, so that a group which spans two has few hosts too."""
    lengths = or_zero(rows["name"].str.len_bytes()) if "name" in rows else np.zeros(rows.height, np.uint32)
    shelves, hosts = lengths.astype(np.uint64) % _SHELVES, rows["host_low"].to_numpy()
    places = shelves << 56 | np.where(shelves % 2, ~hosts, hosts) & (1 << 56) - 1
    return rows.with_columns(shelf=shelves.astype(np.uint8))[np.argsort(places, kind="stable")]


def match_shelves(names: pl.Series) -> pl.Expr:
    """Return a condition for `scan_parts` that spares it the rows which cannot have one of these names."""
    return pl.any_horizontal(False, *(col("shelf") == shelf for shelf in (names.str.len_bytes() % _SHELVES).unique()))


def _write_file(path: Path, rows: pl.DataFrame, group_rows: int) -> None:
    # Polars would turn the error of a full disk into one of its own.
    content = io.BytesIO()
    rows.write_parquet(content, compression_level=1, row_group_size=group_rows)
    path.touch(0o600, exist_ok=False)
    path.write_bytes(content.getbuffer())
    sync_to_disk(path)


def scan_parts(catalog: Catalog, table: str, parts: Sequence[Part], *conditions: pl.Expr) -> pl.LazyFrame:
    """Return the rows of some parts of a table that meet conditions on their keys. Collect it in `explain_damage`."""
    layout = LAYOUTS[table]
    if not parts:
        return pl.LazyFrame(schema=layout.schema)
    rows = pl.scan_parquet([catalog.folder.absolute() / part.path for part in parts], glob=False).filter(
        *conditions or [True]
    )
    first, span = (
        col(f"{name}_{layout.time_unit}").cast(pl.Int64) * _UNITS_US[layout.time_unit] for name in ("first", "span")
    )
    first_us = col("day").cast(pl.Int64) * DAY_US + first
    return rows.with_columns(first_us=first_us, last_us=first_us + span).select(*layout.schema)


def _pack_times(rows: pl.DataFrame, day: int, unit: str) -> pl.DataFrame:
    """Replace the times by the day, the first time within that day, and the span to the last."""
    first, last = ((rows[name].to_numpy() - day * DAY_US) // _UNITS_US[unit] for name in ("first_us", "last_us"))
    times = {f"first_{unit}": first.astype(np.uint32), f"span_{unit}": (last - first).astype(np.uint32)}
    return rows.drop("first_us", "last_us").with_columns(day=pl.lit(day, pl.Int32).cast(pl.Date), **times)


def read_ids(catalog: Catalog, parts: Sequence[Part], hours: Collection[int] = range(24)) -> Array:
    """Return the ids of the records that these parts hold for some hours of their day."""
    paths = [catalog.folder.absolute() / part.ids_path for part in parts]
    if not paths:
        return unpack_ids(())
    return unpack_ids(pl.scan_parquet(paths, glob=False).filter(col("hour").is_in(list(hours))).collect()["gaps"])


@contextmanager
def explain_damage(catalog: Catalog) -> Iterator[None]:
    """Turn a failure to read into an error that names the damaged file, if one is."""
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        if getattr(error, "errno", None):  # the system's error, such as a full disk, and not one of Polars
            raise
        for part in catalog.parts:
            if not _can_be_read(catalog, part):
                advice = "Delete that file to go on without its rows, and scan the logs of its day again"
                raise StateError(f"{catalog.folder / part.path} is damaged. {advice}") from None
        raise


def _can_be_read(catalog: Catalog, part: Part) -> bool:
    try:
        scan_parts(catalog, part.table, [part]).collect()
        if part.table not in ("loads", "seen"):
            read_ids(catalog, [part])
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError):
        return False
    return True
