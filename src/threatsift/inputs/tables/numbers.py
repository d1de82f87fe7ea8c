"""Numbers as they are typed: with grouped digits, a decimal comma, or a word for "nothing"."""

import polars as pl

from threatsift.errors import InputError

NULL_WORDS = ["", "-", "(empty)", "na", "n/a", "#n/a", "nan", "null", "none"]

_GROUPED = r"^[-+]?[1-9]\d{0,2}(,\d{3})+$"
_DOT_GROUPED = r"^[-+]?[1-9]\d{0,2}(\.\d{3})+$"


def is_blank(cells: pl.Series) -> pl.Series:
    """Mark the cells that are empty, or hold a word for "nothing"."""
    if cells.dtype != pl.String:
        return cells.is_null()
    return cells.str.strip_chars().str.to_lowercase().is_in(NULL_WORDS).fill_null(True)


def parse_numbers(cells: pl.Series, decimal_comma: bool = False, whole: bool = False) -> pl.Series:
    """Parse cells as floats, with null for what is blank or no number. `whole` says that the column holds counts."""
    if cells.dtype.is_integer() or cells.dtype == pl.Boolean or (cells.dtype == pl.String and not cells.count()):
        return cells.cast(pl.Float64)
    if cells.dtype.is_numeric():
        return cells.cast(pl.Float64).fill_nan(None)
    if cells.dtype == pl.Duration:
        return cells.dt.total_microseconds() / 1e6
    if cells.dtype.is_nested():
        raise InputError(f"column {cells.name!r} holds lists or objects where numbers belong")
    cells = cells.cast(pl.String)
    could_be_integers = whole and not cells.head(20).str.contains(".", literal=True).any()
    if could_be_integers and (integers := cells.cast(pl.Int64, strict=False)).null_count() == cells.null_count():
        return integers.cast(pl.Float64)
    numbers = cells.cast(pl.Float64, strict=False)
    if numbers.null_count() == cells.null_count() and not (whole and (numbers % 1 != 0).any()):
        return numbers.fill_nan(None) if numbers.is_nan().any() else numbers
    odd = cells.filter(numbers.is_null() & (cells != "-"))
    # 1.024 packets can only be a thousand and twenty-four, unless the whole column has three decimals.
    dotted = whole and bool(((numbers % 1 != 0) & cells.str.contains(_DOT_GROUPED)).any())
    if dotted or not is_blank(odd).all():
        numbers = _respell(cells, decimal_comma, whole, dotted).cast(pl.Float64, strict=False)
    return numbers.fill_nan(None)


def _respell(cells: pl.Series, decimal_comma: bool, whole: bool, dotted: bool) -> pl.Series:
    cells = cells.str.replace_all(r"[\s'’]", "").str.replace("−", "-").str.replace("∞", "inf")
    cells = cells.str.replace(r"^\(([\d.,]+)\)$|^([\d.,]+)-$", "-${1}${2}")  # as accountants write negatives
    commas = cells.filter(cells.str.contains(r"^[-+]?[\d.]*,[\d.,]*([eE][-+]?\d+)?$"))
    if commas.str.contains(r",.*[.,]").any():
        decimal_comma = False
    elif not commas.str.contains(_GROUPED).all():
        decimal_comma = True
    elif whole or commas.is_empty():
        decimal_comma = dotted or bool(cells.str.contains(r"^[-+]?\d{1,3}(\.\d{3}){2,}$").any())
    elif cells.str.contains(".", literal=True).any():
        decimal_comma = False
    elif not decimal_comma and len(commas) > len(cells) / 2:
        raise InputError(
            f"column {cells.name!r} has {commas[0]!r}, where the comma could group digits or mark decimals; "
            "save the numbers with a decimal point and no grouping"
        )
    if not decimal_comma:
        return cells.str.replace_all(",", "", literal=True)
    grouped = cells.str.contains(",", literal=True) | cells.str.contains(_DOT_GROUPED)
    return cells.str.replace_all(".", "", literal=True).str.replace(",", ".", literal=True).zip_with(grouped, cells)
