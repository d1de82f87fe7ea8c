"""Loading labelled tables into memory, sampling those that are too large."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import polars as pl

from threatsift._util.arrays import Array
from threatsift.errors import InputError
from threatsift.inputs.open_source import OpenSource
from threatsift.inputs.rows.views import View
from threatsift.inputs.sources import expand
from threatsift.inputs.tables.cells import Cells
from threatsift.inputs.tables.interface import Table
from threatsift.inputs.tables.numbers import is_blank, parse_numbers
from threatsift.inputs.tables.times import TimeReader
from threatsift.learning.data.labels import LABEL_COLUMNS, is_attack, spell_families
from threatsift.records.needs import make_column_key
from threatsift.records.settings import Settings

MAX_ROWS = 500_000
_MAX_CELLS = 25_000_000

_DOCUMENTS = (".html", ".htm", ".patch", ".diff")
Say = Callable[[str], None]


@dataclass(frozen=True)
class Labelling:
    """Where the labels are, and which of them mean benign if the usual words do not."""

    column: str | None = None
    benign: Sequence[str] = ()
    read: Settings = field(default_factory=Settings)


@dataclass(frozen=True, eq=False)
class LabelledTable:
    """One table with its labels. `cells` holds every column but the label, as stored."""

    source: str
    table: Table
    cells: pl.DataFrame
    labels: pl.Series
    families: pl.Series
    # The label column as it was written.
    words: pl.Series

    def read_view(self, view: View) -> pl.DataFrame:
        """Return the measures that a view makes of the cells. An unreadable cell is an error."""
        cells = Cells(self.cells, view.columns, self.table.decimal_comma, TimeReader())
        try:
            measures = view.convert(cells)
        except InputError as error:
            raise InputError(f"{self.source}: {error}") from None
        damage = cells.find_unreadable(pl.ones(len(cells), pl.Boolean, eager=True), 1)[1]
        if damage:
            raise InputError(f"{self.source}: {damage}")
        return measures

    def convert_cells(self) -> pl.DataFrame:
        """Return the cells, with the columns that hold numbers as floats and the rest as text."""
        return pl.DataFrame(
            [_convert_types(column, self.table.decimal_comma) for column in self.cells if not column.dtype.is_nested()]
        )


def open_each_table(names: Sequence[str], options: Settings) -> Iterator[tuple[str, Table]]:
    """Yield the tables among these files and folders, each open until the next is asked for."""
    count = 0
    for source in expand(names):
        with OpenSource(source, options) as opened:
            if opened.reader and opened.reader.table:
                count += 1
                yield source.name, opened.reader.table
            elif source.folder is None or not (opened.reader or opened.is_skipped):
                raise InputError(f"{source.name}: {opened.error or 'is not a table'}")
    if not count:
        raise InputError(f"there is no table in {', '.join(names)}")


def find_tables(
    names: Sequence[str], labelling: Labelling, fits: Callable[[Table], bool], needs: str
) -> tuple[list[str], list[str]]:
    """Return the tables that fit, and the folders that hold none and so must be labelled by their subfolders."""
    tables, folders = [], []
    for name in names:
        found = []
        for source in expand([name]):
            if source.folder and Path(source.name).suffix.lower() in _DOCUMENTS:
                continue
            with OpenSource(source, labelling.read) as opened:
                if opened.reader and opened.reader.table and fits(opened.reader.table):
                    found.append(source.name)
                elif not source.folder:
                    raise InputError(f"{name}: {opened.error or f'is not a table with the {needs}'}")
        tables += found
        folders += [] if found else [name]
    return tables, folders


def load_tables(names: Sequence[str], labelling: Labelling, say: Say, most_rows: int = MAX_ROWS) -> list[LabelledTable]:
    """Load each table among these names. They share `most_rows`, and one that is past its share is sampled."""
    # Standard input can be read only once, so its tables cannot be counted first.
    count = 1 if "-" in names else sum(1 for _ in open_each_table(names, labelling.read))
    share = max(1000, most_rows // count, most_rows // 10)
    loaded = []
    for source, table in open_each_table(names, labelling.read):
        try:
            loaded.append(_load(source, table, labelling, share, say))
        except InputError as error:
            raise InputError(f"{source}: {error}") from None
    return loaded


def find_label_column(table: Table, wanted: str | None) -> str:
    """Return the name of the label column, or raise an error that lists the table's columns."""
    column = table.find(*([wanted] if wanted else LABEL_COLUMNS))
    if column:
        return column
    listed = ", ".join(table.columns if len(table.columns) <= 12 else [*table.columns[:4], "…", *table.columns[-6:]])
    missing = f"there is no label column {wanted!r}" if wanted else "it has no label column; name one with --label"
    raise InputError(f"{missing} (its columns: {listed})")


def _load(source: str, table: Table, labelling: Labelling, most_rows: int, say: Say) -> LabelledTable:
    label = find_label_column(table, labelling.column)
    cells = _sample(table, min(most_rows, _MAX_CELLS // len(table.columns)))
    if cells.height < table.counts.records:
        say(f"{source}: using a random sample of {cells.height:,} of its {table.counts.records:,} rows")
    labels = is_attack(cells[label], labelling.benign)
    if labels.has_nulls():
        say(f"{source}: leaving out {labels.null_count():,} rows without a label")
        cells, labels = cells.filter(labels.is_not_null()), labels.drop_nulls()
    if cells.is_empty():
        raise InputError("it has no labelled rows")
    named = table.find("attack_cat", "family", "detailed_label", "attack_type")
    has_names = named and _convert_types(cells[named], False).dtype == pl.String
    words = spell_families(cells[label])
    families = spell_families(cells[named]) if named and has_names else words
    return LabelledTable(source, table, cells.drop(label), labels, families, words)


def _sample(table: Table, most_rows: int) -> pl.DataFrame:
    """Draw a uniform sample in file order, from one pass: the rows that drew the lowest numbers."""
    random, kept, draws, cutoff = np.random.default_rng(0), pl.DataFrame(), np.empty(0), 1.0
    for frame in table.read_frames(table.columns):
        new = random.random(frame.height)
        frame = frame.filter(new < cutoff)
        kept, draws = pl.concat([kept, frame]) if kept.width else frame, np.append(draws, new[new < cutoff])
        if len(draws) > most_rows:
            cutoff = np.partition(draws, most_rows)[most_rows]
            kept, draws = kept.filter(draws < cutoff), draws[draws < cutoff]
    if table.counts.damage:
        raise InputError(table.counts.damage)
    if not kept.width:
        raise InputError("it has no rows")
    return kept


def _convert_types(column: pl.Series, decimal_comma: bool) -> pl.Series:
    if column.dtype.is_temporal():
        return column.cast(pl.String)
    numbers = parse_numbers(column, decimal_comma)
    if column.dtype.is_numeric() or numbers.count() >= 0.9 * int((~is_blank(column)).sum()):
        return numbers
    return column.cast(pl.String).str.strip_chars()


def list_shared_columns(tables: Sequence[LabelledTable], say: Say) -> pl.DataFrame:
    """Return the tables' rows in the columns that all of them have, however each spells them."""
    frames = [table.convert_cells() for table in tables]
    spellings = [{make_column_key(name): name for name in reversed(frame.columns)} for frame in frames]
    shared = [name for name in frames[0].columns if all(make_column_key(name) in names for names in spellings)]
    if not shared:
        raise InputError("the tables have no column in common besides the label")
    lacking = len({key for names in spellings for key in names}) - len(set(map(make_column_key, shared)))
    if lacking:
        say(f"using the {len(shared)} columns that all tables have, and leaving out {lacking}")
    columns = (
        [frame[name if name in frame else names[make_column_key(name)]].alias(name) for name in shared]
        for frame, names in zip(frames, spellings, strict=True)
    )
    joined = pl.concat(map(pl.DataFrame, columns), how="vertical_relaxed")
    if len(tables) == 1:
        return joined
    # Copies of a data set store its fractions at different precisions, which would hide their overlap.
    fractions = [column for column in joined if column.dtype == pl.Float64 and column.abs().lt(1e8).all()]
    return joined.with_columns(column.cast(pl.Float32).cast(pl.Float64) for column in fractions)


def stack_tables(tables: Sequence[LabelledTable]) -> tuple[Array, Array, Array]:
    """Return the label, family and source of every row."""
    labels = np.concatenate([table.labels.to_numpy() for table in tables]).astype(int)
    families = np.concatenate([table.families.to_numpy() for table in tables])
    sources = np.repeat(np.array([table.source for table in tables], object), [len(table.labels) for table in tables])
    return labels, families, sources
