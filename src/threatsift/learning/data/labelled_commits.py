"""Labelled commits: from tables, or from patch files in folders such as `security/` and `benign/`."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl

from threatsift._util.arrays import Array
from threatsift.detectors.patch.advisories import masked
from threatsift.errors import InputError
from threatsift.inputs.commits.tables import CommitTable, commits_in
from threatsift.inputs.open_source import OpenSource
from threatsift.learning.data.labelled_tables import LabelledTable, Labelling, Say, load_tables, tables_among
from threatsift.learning.data.labels import labelled_by_folder
from threatsift.records.batches import Commit, CommitBatch
from threatsift.records.needs import Needs

UNKNOWN = "unknown"
_CHANGED_LINE = re.compile(rb"^[-+](?!--|\+\+).*", re.M)


@dataclass(frozen=True)
class LabelledCommits:
    commits: list[Commit]
    # A row per commit: `label`, `project`, `file` and `origin`.
    facts: pl.DataFrame

    @property
    def labels(self) -> Array:
        return self.facts["label"].to_numpy()

    def take(self, positions: Array) -> "LabelledCommits":
        return LabelledCommits([self.commits[position] for position in positions], self.facts[positions])


def load_commits(names: Sequence[str], labelling: Labelling, say: Say) -> LabelledCommits:
    """Without repeats, and with the advisory ids masked, so that they can neither teach nor flatter."""
    tables, folders = tables_among(names, labelling, CommitTable.fits, "columns `message` and `diff`")
    parts = [_from_table(table) for table in load_tables(tables, labelling, say)] if tables else []
    parts += [_from_folder(folder, labelling) for folder in folders]
    commits = [
        replace(each, message=masked(each.message), diff=masked(each.diff)) for part in parts for each in part.commits
    ]
    if not commits:
        raise InputError(f"there is no labelled commit in {', '.join(names)}")
    facts = pl.concat(part.facts for part in parts if part.commits)
    changes = [hash(b"".join(b"".join(_CHANGED_LINE.findall(each.diff)).split()) or each.message) for each in commits]
    is_kept = pl.col("change").is_first_distinct() & (pl.col("label").n_unique().over("change") == 1)
    kept = facts.with_columns(change=pl.Series(changes)).select(is_kept).to_series().arg_true().to_numpy()
    say(f"{len(kept):,} of {len(commits):,} commits are distinct")
    return LabelledCommits(commits, facts).take(kept)


def _from_table(loaded: LabelledTable) -> LabelledCommits:
    table, cells = loaded.table, loaded.cells
    projects = table.texts(cells, "project_group", "project", "repo", "repository").str.to_lowercase()
    facts = pl.DataFrame({"label": loaded.labels.cast(pl.Int64), "project": projects.replace("", UNKNOWN)})
    facts = facts.with_columns(file=pl.lit(Path(loaded.source).name), origin=table.texts(cells, "source"))
    is_dropped = table.texts(cells, "keep").str.to_lowercase().is_in(["false", "0"]).to_numpy()
    return LabelledCommits(list(commits_in(cells, table)), facts).take(np.flatnonzero(~is_dropped))


def _from_folder(folder: str, labelling: Labelling) -> LabelledCommits:
    commits, facts = [], []
    for source, is_fix, word in labelled_by_folder(folder, labelling.benign):
        with OpenSource(source, labelling.read) as opened:
            for batch in opened.batches(Needs.of("commits")):
                for commit in batch.commits if isinstance(batch, CommitBatch) else ():
                    commits.append(commit)
                    facts.append({"label": int(is_fix), "project": UNKNOWN, "file": Path(folder).name, "origin": word})
    return LabelledCommits(commits, pl.DataFrame(facts))
