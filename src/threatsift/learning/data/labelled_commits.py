"""Labelled commits: from tables, or from patch files in folders such as `security/` and `benign/`."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl

from threatsift._util.arrays import Array
from threatsift.detectors.patch.announcements import remove_ids
from threatsift.errors import InputError
from threatsift.inputs.commits.tables import CommitTable, convert_rows
from threatsift.inputs.open_source import OpenSource
from threatsift.learning.data.labelled_tables import LabelledTable, Labelling, Say, find_tables, load_tables
from threatsift.learning.data.labels import label_by_folder
from threatsift.records.batches import Commit, CommitBatch, Peers
from threatsift.records.commits.history import HISTORY
from threatsift.records.needs import Needs

UNKNOWN = "unknown"
# Where a table does not say: the repository of a commit that has a history, how many commits the row stands for, its
# CWE ids, and whether the fix was only found through a backport, which makes its history tell the label.
_PLAIN = {"repository": "", "weight": 1.0, "cwe": "", "found_by_copy": False}
_WHOLE_SIZE = ("files_changed", "lines_added", "lines_deleted")
_CHANGED_LINE = re.compile(rb"^[-+](?!--|\+\+).*", re.M)


@dataclass(frozen=True)
class LabelledCommits:
    """Commits with their labels and other facts, in the same order."""

    commits: list[Commit]
    # A row per commit: `label`, `project`, `file`, `origin`, and the columns of `_PLAIN`.
    facts: pl.DataFrame

    @property
    def labels(self) -> Array:
        return self.facts["label"].to_numpy()

    @property
    def has_history(self) -> Array:
        return (self.facts["repository"] != "").to_numpy()

    def group_by_repository(self) -> list[Array]:
        """Return the positions of the commits of each repository whose history is known."""
        known = self.facts.with_row_index().filter(pl.col("repository") != "")
        return [own["index"].to_numpy().astype(int) for own in known.partition_by("repository")]

    def attach_peers(self) -> list[Commit]:
        """Return the commits as a scan of their repositories would meet them."""
        commits = list(self.commits)
        for own in self.group_by_repository():
            peers = Peers([self.commits[at] for at in own], self.facts["weight"].to_numpy()[own])
            for at in own:
                commits[at] = replace(commits[at], peers=peers)
        return commits

    def take(self, positions: Array) -> "LabelledCommits":
        """Return the commits at these positions."""
        return LabelledCommits([self.commits[position] for position in positions], self.facts[positions])


def load_commits(names: Sequence[str], labelling: Labelling, say: Say) -> LabelledCommits:
    """Load each distinct commit. Advisory ids are masked, so that they can neither teach nor flatter."""
    tables, folders = find_tables(names, labelling, CommitTable.fits, "columns `message` and `diff`")
    parts = [_load_table(table) for table in load_tables(tables, labelling, say)] if tables else []
    parts += [_load_folder(folder, labelling) for folder in folders]
    commits = [
        replace(each, message=remove_ids(each.message), diff=remove_ids(each.diff))
        for part in parts
        for each in part.commits
    ]
    if not commits:
        raise InputError(f"there is no labelled commit in {', '.join(names)}")
    facts = pl.concat(part.facts for part in parts if part.commits)
    changes = [hash(b"".join(b"".join(_CHANGED_LINE.findall(each.diff)).split()) or each.message) for each in commits]
    keys = facts.select(
        "label", change=pl.Series(changes), id=pl.Series([each.id for each in commits])
    ).with_row_index()
    # Two tables may cut one commit's diff differently.
    keys = keys.filter(pl.col("id").is_first_distinct() | ~pl.col("id").str.contains("^[0-9a-f]{40,}$"))
    is_kept = pl.col("change").is_first_distinct() & (pl.col("label").n_unique().over("change") == 1)
    kept = keys.filter(is_kept)["index"].to_numpy()
    say(f"{len(kept):,} of {len(commits):,} commits are distinct")
    return LabelledCommits(commits, facts).take(kept)


def _load_table(loaded: LabelledTable) -> LabelledCommits:
    table, cells = loaded.table, loaded.cells
    projects = table.read_texts(cells, "project_group", "project", "repo", "repository").str.to_lowercase()
    facts = pl.DataFrame({"label": loaded.labels.cast(pl.Int64), "project": projects.replace("", UNKNOWN)})
    facts = facts.with_columns(file=pl.lit(Path(loaded.source).name), origin=table.read_texts(cells, "source"))
    commits = list(convert_rows(cells, table))

    def read_numbers(*names: str) -> Array:
        texts = (
            table.read_texts(cells, name).str.to_lowercase().replace({"true": "1", "false": "0"}) for name in names
        )
        return np.column_stack([text.cast(pl.Float32, strict=False).to_numpy() for text in texts])

    has_history = sum(bool(table.find(name)) for name in HISTORY) > len(HISTORY) / 2
    if has_history:
        commits = [
            replace(commit, history=history, whole_size=tuple(size) if np.isfinite(size[0]) else None)
            for commit, history, size in zip(commits, read_numbers(*HISTORY), read_numbers(*_WHOLE_SIZE), strict=True)
        ]
    facts = facts.with_columns(
        repository=table.read_texts(cells, "project", "repo", "repository", "project_group")
        if has_history
        else pl.lit(""),
        weight=pl.Series(np.nan_to_num(read_numbers("sample_weight")[:, 0], nan=1).clip(1e-6, 1e9), dtype=pl.Float64),
        cwe=table.read_texts(cells, "cwe", "cwe_id"),
        found_by_copy=table.read_texts(cells, "match") == "twin",
    )
    is_dropped = table.read_texts(cells, "keep").str.to_lowercase().is_in(["false", "0"]).to_numpy()
    return LabelledCommits(commits, facts).take(np.flatnonzero(~is_dropped))


def _load_folder(folder: str, labelling: Labelling) -> LabelledCommits:
    commits, facts = [], []
    for source, is_fix, word in label_by_folder(folder, labelling.benign):
        with OpenSource(source, labelling.read) as opened:
            for batch in opened.read_batches(Needs.of("commits")):
                for commit in batch.commits if isinstance(batch, CommitBatch) else ():
                    commits.append(commit)
                    facts.append({"label": int(is_fix), "project": UNKNOWN, "file": Path(folder).name, "origin": word})
    return LabelledCommits(commits, pl.DataFrame([each | _PLAIN for each in facts]))
