"""From the fields of a format's lines to roles, by the ways that its description gives."""

from collections.abc import Mapping
from functools import lru_cache

import polars as pl

from threatsift.inputs.logs.described.description import PLACEHOLDER, Record, Value
from threatsift.inputs.logs.prefixes import restrict_to_ascii

_UNSET = ["", "-"]
# For these, an unset field says that the request had none. A missing one says nothing.
_MAY_BE_EMPTY = ("user_agent", "referrer")
_MICROSECONDS = {"s": 1e6, "ms": 1e3, "us": 1, "ns": 1e-3}


def match_conditions(when: Mapping[str, str]) -> pl.Expr:
    """Tell whether each of these fields matches its pattern. A missing field counts as empty."""
    tests = (pl.col(name).fill_null("").str.contains(restrict_to_ascii(pattern)) for name, pattern in when.items())
    return pl.all_horizontal(pl.lit(True), *tests)


def build_roles(record: Record) -> dict[str, pl.Expr]:
    """Return an expression for each role of a record. All give text, but `duration` gives microseconds."""
    return {role: pl.coalesce(_build_way(role, way) for way in ways) for role, ways in record.fields.items()}


def _build_way(role: str, way: Value) -> pl.Expr:
    value = pl.col(way.field) if way.field else _fill_template(way.text)
    if way.extract:
        value = value.str.extract(restrict_to_ascii(way.extract))
    for pattern, replacement in way.replace or ():
        value = value.str.replace_all(restrict_to_ascii(pattern), replacement)
    if way.map:
        value = value.replace_strict(way.map, default=None, return_dtype=pl.String)
    if way.field and not way.map:
        value = pl.when(value.is_in(_UNSET)).then(pl.lit("" if role in _MAY_BE_EMPTY else None)).otherwise(value)
    if role == "duration":
        value = _convert_to_microseconds(value, way.unit or "s")
    elif way.unit:
        value = _convert_to_microseconds(value, way.unit).cast(pl.String)
    return pl.when(match_conditions(way.when)).then(value) if way.when else value


@lru_cache
def _fill_template(text: str) -> pl.Expr:
    """Put fields in the place of `{name}`. The result is null if one of them is."""
    parts = PLACEHOLDER.split(text)
    if len(parts) == 1:
        return pl.lit(text)
    return pl.concat_str(pl.col(part) if at % 2 else pl.lit(part) for at, part in enumerate(parts) if part)


def _convert_to_microseconds(value: pl.Expr, unit: str) -> pl.Expr:
    if unit != "h:m:s":
        return (value.cast(pl.Float64, strict=False) * _MICROSECONDS[unit]).round().cast(pl.Int64, strict=False)
    parts = value.str.split_exact(":", 2)
    hours, minutes, seconds = (parts.struct[at].cast(pl.Float64, strict=False) for at in range(3))
    return ((hours * 3600 + minutes * 60 + seconds) * 1e6).cast(pl.Int64, strict=False)
