"""Ids and reasons for many rows at once; a large table has millions of them."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from threatsift._util.arrays import HASH_MULTIPLIER, Array
from threatsift.detectors._shared.rows.features import Vocabularies
from threatsift.models.scorers import Scorer

_REASONS = 3


def make_row_ids(table_id: str, rows: Array) -> pl.Series:
    """Give each row twelve hex digits that are distinct in its table: an odd multiplier permutes 48-bit numbers."""
    numbers = (rows.astype(np.uint64) * HASH_MULTIPLIER + np.uint64(int(table_id, 16))).astype(">u8")
    digits = np.frombuffer(numbers.view(np.uint8).reshape(-1, 8)[:, 2:].tobytes().hex().encode(), "S12")
    return pl.Series(digits).cast(pl.String)


def explain_rows(
    scorer: Scorer, rows: Array, alerts: Array, words: Sequence[str], values: pl.DataFrame, vocabularies: Vocabularies
) -> pl.Series:
    """Name for each row the features that pushed it furthest towards its verdict, beside their ordinary values."""
    pushes = scorer.compute_contributions(rows) * np.where(alerts, 1, -1).astype(np.float32)[:, None]
    # A tree can lean on an ordinary value, but that tells a reader nothing about an alert.
    pushes[(rows == scorer.ordinary) & alerts[:, None]] = 0
    usual = [
        _get_word(vocabularies[name], value) if name in vocabularies else text
        for name, value, text in zip(values.columns, scorer.ordinary, _spell(pl.Series(scorer.ordinary)), strict=True)
    ]
    openings, endings = (
        pl.Series([f"{word}: " for word in words]),
        pl.Series([f" (usually {value})" for value in usual]),
    )
    every, reasons = np.arange(len(rows)), []
    for rank in range(min(_REASONS, rows.shape[1])):
        feature = pushes.argmax(1)
        value = _spell(pl.Series(rows[every, feature]))
        for name in vocabularies:
            value = (
                values[name]
                .fill_null("missing")
                .str.head(40)
                .zip_with(pl.Series(feature == values.get_column_index(name)), value)
            )
        reason = pl.concat_str(pl.lit(openings.gather(feature)), value, pl.lit(endings.gather(feature)))
        reasons.append(pl.when(pl.Series((pushes[every, feature] > 0) | (rank == 0))).then(reason).alias(str(rank)))
        pushes[every, feature] = -np.inf
    return pl.select(pl.concat_list(reasons).list.drop_nulls()).to_series()


def _get_word(words: Sequence[str], rank: float) -> str:
    return words[round(rank)] if round(rank) < len(words) else "something else"


def _spell(numbers: pl.Series) -> pl.Series:
    numbers = numbers.cast(pl.Float64).fill_nan(None)
    text = numbers.round().cast(pl.Int64, strict=False).cast(pl.String)
    fractions = ((numbers.abs() < 100) & (numbers % 1 != 0)).arg_true()
    return text.scatter(fractions, numbers.gather(fractions).round_sig_figs(3).cast(pl.String)).fill_null("missing")
