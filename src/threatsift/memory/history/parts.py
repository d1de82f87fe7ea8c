"""Writing and reading the files of a history."""

import io
import secrets
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import polars as pl

from threatsift._util.arrays import Array
from threatsift.errors import StateError
from threatsift.memory.history.catalog import Catalog, Part, sync_to_disk
from threatsift.memory.history.layout import LAYOUTS
from threatsift.memory.history.record_ids import pack_ids, unpack_ids

col = pl.col
# Rows are sorted by host, so a search for one host reads one group of each file.
_GROUP_ROWS = 100_000


def write_part(folder: Path, table: str, day: int, rows: pl.DataFrame, ids: Array | None = None) -> Part:
    """Write one day's rows of a table, and the ids of their records. They count only once a catalog lists them."""
    first_us, last_us = rows.select(col("first_us").min(), col("last_us").max()).row(0)
    part = Part(table, day, secrets.token_hex(6), rows.height, first_us, last_us)
    path = folder / part.path
    for each in (path.parent.parent, path.parent):
        each.mkdir(0o700, exist_ok=True)
    rows = rows.select(*LAYOUTS[table].schema).sort("kind" if table == "seen" else "host_low", maintain_order=True)
    _write_file(path, rows, _GROUP_ROWS)
    if ids is not None:
        _write_file(folder / part.ids_path, pack_ids(ids), group_rows=6)
    for each in (path.parent, path.parent.parent):
        sync_to_disk(each)
    return part


def _write_file(path: Path, rows: pl.DataFrame, group_rows: int) -> None:
    # Polars would turn the error of a full disk into one of its own.
    content = io.BytesIO()
    rows.write_parquet(content, compression_level=1, row_group_size=group_rows)
    path.touch(0o600, exist_ok=False)
    path.write_bytes(content.getbuffer())
    sync_to_disk(path)


def scan_parts(catalog: Catalog, table: str, parts: Sequence[Part]) -> pl.LazyFrame:
    """Return the rows of these parts of one table. Run the query inside `explain_damage`."""
    schema = LAYOUTS[table].schema
    if not parts:
        return pl.LazyFrame(schema=schema)
    return pl.scan_parquet(
        [catalog.folder.absolute() / part.path for part in parts], glob=False, schema=pl.Schema(schema)
    )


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
