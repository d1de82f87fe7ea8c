"""One block of a table, read by what its columns mean. It remembers which rows had unreadable cells."""

from collections.abc import Mapping

import polars as pl

from threatsift.inputs.tables.numbers import NULL_WORDS, is_blank, parse_numbers
from threatsift.inputs.tables.times import TimeReader
from threatsift.tables.records import make_nulls


def fold_category(cells: pl.Series) -> pl.Series:
    """Spell a column's words as row models take them, in training and in scans: in lower case, and "none" as `-`."""
    text = cells.cast(pl.String).str.strip_chars().str.to_lowercase().fill_null("-")
    return text.set(text.is_in(NULL_WORDS), "-")


class Cells:
    """The cells of one block. `columns` maps each role to its column, and a role without one reads as nulls."""

    def __init__(self, frame: pl.DataFrame, columns: Mapping[str, str], decimal_comma: bool, times: TimeReader) -> None:
        self._frame = frame
        self._columns = columns
        self._decimal_comma = decimal_comma
        self._times = times
        self._faults: list[tuple[str, pl.Series]] = []
        self._texts: dict[str, pl.Series] = {}
        self._nulls = make_nulls(frame.height)

    def __len__(self) -> int:
        return self._frame.height

    def __contains__(self, role: str) -> bool:
        return role in self._columns

    def get_name(self, role: str) -> str:
        """Return the table's own name for the column of a role, or an empty text if it has none."""
        return self._columns.get(role, "")

    def get_raw(self, role: str) -> pl.Series:
        """Return a role's column as it is stored."""
        if role in self._columns:
            return self._frame[self._columns[role]]
        return self._nulls

    def read_text(self, role: str) -> pl.Series:
        """Read text without the spaces around it, and with null for the words that mean "nothing"."""
        if role not in self._texts:
            raw = self.get_raw(role)
            text = raw.cast(pl.String)
            if raw.count() and not raw.dtype.is_integer():
                text = text.str.strip_chars()
                is_null_word = text.is_in(NULL_WORDS)
                text = text.set(is_null_word.fill_null(False), None) if is_null_word.any() else text
            self._texts[role] = text
        return self._texts[role]

    def read_category(self, role: str) -> pl.Series:
        """Read text in lower case, with `-` for "none", which is a value like any other."""
        return fold_category(self.get_raw(role)) if role in self._columns else self.get_raw(role)

    def read_number(self, role: str, whole: bool = False) -> pl.Series:
        """Read numbers, however they are typed. `whole` says that the column holds counts."""
        if role not in self._columns:
            return make_nulls(len(self), pl.Float64)
        return self.note_unreadable(role, parse_numbers(self.get_raw(role), self._decimal_comma, whole))

    def read_count(self, role: str) -> pl.Series:
        """Read whole numbers that cannot be negative."""
        raw = self.get_raw(role)
        numbers = raw if raw.dtype == pl.Int64 else parse_numbers(raw, self._decimal_comma, whole=True)
        return self.note_unreadable(role, numbers.cast(pl.UInt64, strict=False).cast(pl.Int64, strict=False))

    def read_time(self, role: str, spelled: pl.Series | None = None) -> pl.Series:
        """Read microseconds since 1970. `spelled` stands in for a column that holds only part of the time."""
        cells = self.get_raw(role) if spelled is None else spelled
        return self.note_unreadable(role, self._times.read(cells, self._decimal_comma))

    def note_unreadable(self, role: str, values: pl.Series) -> pl.Series:
        """Note as unreadable the cells that held something and yet gave no value."""
        raw = self.get_raw(role)
        if values.null_count() > raw.null_count():
            lost = (values.is_null() & raw.is_not_null()).arg_true()
            self.reject(role, lost.filter(~is_blank(raw.gather(lost))))
        return values

    def reject(self, role: str, rows: pl.Series) -> None:
        """Note that these rows have a value in this role that cannot be used."""
        if len(rows):
            self._faults.append((role, rows))

    def find_unreadable(self, among: pl.Series, first_row: int) -> tuple[pl.Series, str | None]:
        """Mark which of the rows `among` have an unreadable cell, and describe the first."""
        mask = pl.zeros(len(self), pl.Boolean, eager=True)
        firsts = []
        for role, rows in self._faults:
            faulty = rows.filter(among.gather(rows))
            if len(faulty):
                mask.scatter(faulty, True)
                firsts.append((faulty[0], role))
        if not firsts:
            return mask, None
        row, role = min(firsts, key=lambda first: first[0])
        value = self.get_raw(role)[row]
        problem = "is empty" if value is None else f"has the unreadable value {str(value)[:40]!r}"
        return mask, f"row {first_row + row:,}: column {self.get_name(role)!r} {problem}"
