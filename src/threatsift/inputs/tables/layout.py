"""Working out how delimited text is laid out: its separator, and where the header is."""

import csv
import io
import itertools
import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass

from threatsift.inputs.tables.interface import MAX_LINE_BYTES

_SEPARATORS = ",\t;|"
_SAMPLE_ROWS = 100
_VALUE = re.compile(r"[-+]?[\d.,:/ ]*\d[.,]*+(e[-+]?\d+)?")


@dataclass(frozen=True)
class Layout:
    """How one delimited text is laid out."""

    separator: str
    # None where the first row already holds values.
    header: list[str] | None
    width: int
    lines_before_data: int


def allow_long_cells() -> None:
    """Let the `csv` module read cells as long as the longest line. Its own limit is 128 KB, for the whole process."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_BYTES))


def split_rows(text: str, separator: str) -> "csv.Reader":  # type: ignore[name-defined]
    """Split text into rows and cells, which may be as long as the longest line."""
    allow_long_cells()
    return csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=separator != "\t")


def find_layout(head: str) -> Layout | None:
    """Find the layout that explains most of the first rows, or None if this is not a table."""
    candidates = [_try_separator(head, separator) for separator in _SEPARATORS if separator in head]
    return max(candidates, key=lambda candidate: candidate[0], default=(0, None))[1]


def _try_separator(head: str, separator: str) -> tuple[float, Layout | None]:
    reader = split_rows(head, separator)
    rows: list[tuple[int, int, list[str]]] = []
    with suppress(csv.Error):
        start = 0
        for cells in itertools.islice(reader, _SAMPLE_ROWS):
            if any(cell.strip() for cell in cells):
                rows.append((start, reader.line_num, cells))
            start = reader.line_num
    # In lines and not rows, or a tab inside a long quoted cell would explain more than the real separator.
    widths: Counter[int] = Counter()
    for start, end, cells in rows:
        widths.update({len(cells): end - start} if len(cells) > 1 else {})
    if not widths:
        return 0, None
    width, matching = max(widths.items(), key=lambda item: item[1] * item[0])
    fullest = max(_count_filled(cells) for _, _, cells in rows if len(cells) == width)
    for start, end, cells in rows:
        # A title has few cells, even where a spreadsheet padded it with separators.
        if len(cells) >= width - (width > 4) and _count_filled(cells) >= max(2, 0.6 * fullest):
            values = sum(bool(_VALUE.fullmatch(cell.strip())) for cell in cells)
            headerless = values > len(cells) / 3
            layout = Layout(separator, None if headerless else cells, len(cells), start if headerless else end)
            # A decimal comma splits the rows of a semicolon table too, but never its header.
            # The wrong separator can open a quote in each line, which joins them all into one wide header.
            return matching * width / (end - start) ** 2 * (0.01 if headerless else 1), layout
    return 0, None


def _count_filled(cells: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)
