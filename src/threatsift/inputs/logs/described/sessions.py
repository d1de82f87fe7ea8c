"""Joining the lines that tell of one connection, lookup or login, such as a query and its replies."""

import polars as pl

from threatsift.inputs.logs.described.description import Session

col = pl.col
# A session keeps these as its first line gave them. For the other roles, its latest word counts.
_OF_FIRST_LINE = (
    "#row", "time_us", "session", "src", "src_port", "src_name", "dst", "dst_port", "direction", "query", "#stage",
    "#is_repeat",
)  # fmt: skip
# Past this many open sessions, the oldest are judged by what is known of them.
_MOST_OPEN = 50_000


class Sessions:
    """Follows the sessions of one format from block to block.

    A session that was reported at its first line is reported again when more lines come, with `#is_repeat` set.
    """

    def __init__(self, rules: Session) -> None:
        self._wait_us, self._waits_for_end = rules.wait_s * 1_000_000, rules.report == "last"
        self._open = pl.DataFrame()

    def join(self, lines: pl.DataFrame) -> pl.DataFrame:
        """Take the next lines, in the log's order, and return the sessions that are to be reported now."""
        if _is_newest_first(lines):
            lines = lines.reverse()
        latest_us = lines["logged_us"][-1]
        lines = _follow_leads(lines.with_columns(col("session").hash().alias("#key")))
        lines = lines.with_columns(pl.lit(False).alias("#is_repeat"), pl.lit(True).alias("#is_new"))
        sessions = self._merge(pl.concat([self._open, lines], how="diagonal_relaxed"))
        is_open = ~col("#is_closed") & (col("logged_us") >= latest_us - self._wait_us) & col("session").is_not_null()
        is_open &= col("#key").is_last_distinct()
        sessions = sessions.with_columns(is_open.alias("#is_open"))
        stays = col("#is_open") & (col("#is_open").cum_sum(reverse=True) <= _MOST_OPEN)
        kept = sessions.filter(stays).drop("#is_open", "#is_closed")
        self._open = kept.with_columns(pl.lit(False).alias("#is_new"))
        if self._waits_for_end:
            return sessions.filter(~stays)
        self._open = self._open.with_columns(pl.lit(True).alias("#is_repeat")).drop("answers", strict=False)
        return sessions.filter("#is_new")

    def finish(self) -> pl.DataFrame:
        """Return the sessions whose end was not logged."""
        waiting, self._open = self._open, pl.DataFrame()
        return waiting if self._waits_for_end else pl.DataFrame()

    def _merge(self, lines: pl.DataFrame) -> pl.DataFrame:
        """Return a row for each session, in the order of their first lines."""
        marks = lines.select("#key", "#stage", "logged_us", has_key=col("session").is_not_null()).with_row_index()
        marks = marks.sort("#key", maintain_order=True)
        goes_on = (col("#key") == col("#key").shift()) & col("has_key") & (col("#stage") != "opens")
        goes_on &= col("#stage").shift() != "closes"
        if not self._waits_for_end:
            goes_on &= col("logged_us").diff().abs() <= self._wait_us
        numbers = marks.select((~goes_on.fill_null(False)).cum_sum()).to_series()
        numbers = numbers.clone().scatter(marks["index"], numbers)
        totals = {name: col(name).last(ignore_nulls=True) for name in lines.columns}
        totals |= {name: col(name).first(ignore_nulls=True) for name in _OF_FIRST_LINE if name in lines}
        totals["#is_closed"] = col("#stage").last() == "closes"
        if "attempts" in lines:
            totals["attempts"] = col("attempts").cast(pl.Int64, strict=False).sum()
        if "answers" in lines:
            totals["answers"] = col("answers")
        sessions = lines.group_by(numbers.alias("#number"), maintain_order=True).agg(**totals).drop("#number")
        return sessions.with_columns(col("answers").list.join(",")) if "answers" in lines else sessions


def _is_newest_first(lines: pl.DataFrame) -> bool:
    steps = lines["logged_us"].diff()
    return (steps < 0).sum() > 4 * (steps > 0).sum() + 2


def _follow_leads(lines: pl.DataFrame) -> pl.DataFrame:
    """Give the lines after one that leads on, as a CNAME does to its target's addresses, the key of that line."""
    if not (lines["#stage"] == "leads on").any():
        return lines
    key, stage = col("#key"), col("#stage")
    follows = (stage != "opens") & ((stage.shift() == "leads on") | (key == key.shift()))
    return lines.with_columns(pl.when(~follows.fill_null(False)).then(key).forward_fill())
