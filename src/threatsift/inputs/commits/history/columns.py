"""The columns of `records.commits.history`, for every commit of a stretch."""

from contextlib import suppress

import numpy as np
import polars as pl

from threatsift._util.arrays import Array
from threatsift._util.times import DAY_S, HOUR_S
from threatsift.inputs.commits.git import GitError
from threatsift.inputs.commits.history.stretch import Stretch
from threatsift.records.commits.history import HISTORY, HISTORY_PARTS

# Listing a commit's files takes ten times as long as listing the commit.
MOST_WITH_FILES = 20_000
# Where a history is cut, every author and file seems new until this many commits have passed.
SETTLING_COMMITS = 2000
_YEAR_S = 365 * DAY_S
# Until a commit is this old, that it has no backport says nothing.
_BACKPORT_WAIT_S = 30 * DAY_S
_TIME = pl.col("time")


def build_history_columns(stretch: Stretch) -> Array:
    """Return a row for each commit. Those of other branches have only what a commit says of itself."""
    commits = stretch.commits.with_row_index("at").with_columns(
        commit_delay_hours=(_TIME - pl.col("authored")) / HOUR_S
    )
    own = commits.filter(stretch.on_default & ~stretch.is_merge).with_row_index("project_prior_commits")
    others = commits.filter(~stretch.on_default & ~stretch.is_merge)
    columns = np.full((commits.height, len(HISTORY)), np.nan, np.float32)

    def fill(frame: pl.DataFrame) -> None:
        for name in set(frame.columns) & set(HISTORY):
            columns[frame["at"].to_numpy(), HISTORY.index(name)] = frame[name].cast(pl.Float32).to_numpy()

    fill(commits)
    if own.height:
        fill(_measure_branch(own, stretch))
        fill(_measure_releases(own, stretch))
        fill(_count_backports(own, others))
        fill(_measure_authors(own).slice(SETTLING_COMMITS if stretch.is_cut else 0))
        listed = own.tail(MOST_WITH_FILES)
        settled = listed.slice(SETTLING_COMMITS if stretch.is_cut or listed.height < own.height else 0)
        with suppress(GitError):  # a clone without trees
            if settled.height:
                fill(_measure_files(listed, stretch).join(settled, on="at", how="semi"))
    return columns


def _sum_before(values: pl.Expr, *groups: str) -> pl.Expr:
    """Sum over the earlier rows of the same group."""
    return (values.cast(pl.Int64).cum_sum() - values.cast(pl.Int64)).over(groups)


def _count_earlier(*groups: str | pl.Expr) -> pl.Expr:
    return pl.int_range(pl.len()).over(groups)


def _count_same_subject(commits: pl.DataFrame, among: pl.DataFrame) -> Array:
    """Count how many of `among` have each commit's subject, within a year of it."""
    numbers = np.unique(np.concatenate([commits["subject"], among["subject"]]), return_inverse=True)[1]
    keys = (numbers.astype(np.int64) << 36) + np.concatenate([commits["time"], among["time"]])
    own, sorted_keys = keys[: commits.height], np.sort(keys[commits.height :])
    return np.asarray(sorted_keys.searchsorted(own + _YEAR_S, "right") - sorted_keys.searchsorted(own - _YEAR_S))


def _list_tag_times(stretch: Stretch, only_patches: bool = False) -> Array:
    """Return the tags' times in order, between two NaNs that stand for no tag before and none after."""
    times = stretch.commits["time"].to_numpy()[[tag.at for tag in stretch.tags if tag.is_patch or not only_patches]]
    return np.concatenate([[np.nan], times, [np.nan]])


def _measure_branch(own: pl.DataFrame, stretch: Stretch) -> pl.DataFrame:
    on_first_parent, at = np.zeros(len(stretch.parents), np.bool_), stretch.tip
    while at >= 0:
        on_first_parent[at], at = True, next(iter(stretch.parents[at]), -1)
    times, tags = own["time"].to_numpy(), _list_tag_times(stretch)
    return own.select(
        "at",
        "project_prior_commits",
        hours_since_previous_commit=_TIME.diff() / HOUR_S,
        commits_earlier_same_day=_count_earlier(_TIME // DAY_S),
        commits_same_day=pl.len().over(_TIME // DAY_S),
        days_since_previous_tag=(times - tags[tags[1:-1].searchsorted(times)]) / DAY_S,
        on_first_parent=on_first_parent[own["at"].to_numpy()],
        same_subject_default_branch=_count_same_subject(own, own) - 1,
    )


def _measure_releases(own: pl.DataFrame, stretch: Stretch) -> pl.DataFrame:
    first_tags = [-1] * len(stretch.parents)
    for number, tag in enumerate(stretch.tags):
        stretch.mark(tag.at, first_tags, number)
    tag_of, times = np.array(first_tags)[own["at"].to_numpy()], own["time"].to_numpy()
    patches = _list_tag_times(stretch, only_patches=True)
    return own.with_columns(tag=tag_of).select(
        "at",
        commits_to_next_tag=pl.when(pl.col("tag") >= 0).then(pl.len().over("tag") - 1 - _count_earlier("tag")),
        days_to_next_tag=(_list_tag_times(stretch)[tag_of + 1] - times) / DAY_S,
        next_tag_is_patch=np.array([*(tag.is_patch for tag in stretch.tags), np.nan])[tag_of],
        days_to_any_patch_tag=(patches[patches[1:-1].searchsorted(times) + 1] - times) / DAY_S,
    )


def _count_backports(own: pl.DataFrame, others: pl.DataFrame) -> pl.DataFrame:
    copies, times = _count_same_subject(own, others), own["time"].to_numpy()
    is_known = (copies > 0) | (times <= times[-1] - _BACKPORT_WAIT_S)
    return own.select("at", same_subject_other_refs=np.where(is_known, copies, np.nan))


def _measure_authors(own: pl.DataFrame) -> pl.DataFrame:
    return own.select(
        "at",
        author_prior_commits=_count_earlier("author"),
        author_days_since_first=(_TIME - _TIME.first().over("author")) / DAY_S,
        author_prior_security_commits=_sum_before(pl.col("is_security"), "author"),
    )


def _measure_files(own: pl.DataFrame, stretch: Stretch) -> pl.DataFrame:
    changes = own.select("id", "at", "time", "author", "is_security").join(
        stretch.read_paths(own["id"].to_list()), on="id"
    )
    changes = changes.sort("at").select(
        "at",
        known=_count_earlier("path", "author") > 0,
        prior=_count_earlier("path"),
        days=_TIME.diff().over("path") / DAY_S,
        security=_sum_before(pl.col("is_security"), "path"),
    )
    prior, days, security = pl.col("prior"), pl.col("days"), pl.col("security")
    values = pl.col("known").mean(), (prior == 0).mean(), days.min(), days.max(), prior.mean()
    names = HISTORY_PARTS["files"]
    return changes.group_by("at").agg(**dict(zip(names, (*values, security.mean(), security.max()), strict=True)))
