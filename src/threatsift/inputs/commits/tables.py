"""Tables with a column of diffs, such as PatchDB's JSON."""

from collections.abc import Iterator
from dataclasses import replace

import polars as pl

from threatsift.inputs.commits.interface import CommitReader, make_commit
from threatsift.inputs.commits.patch_files import parse_entry
from threatsift.inputs.tables.interface import Table
from threatsift.records.batches import Commit

_ROLES = {
    "diff": ("diff", "diff_code", "patch"),
    "message": ("message", "commit_message", "commit_msg", "msg"),
    "id": ("commit_id", "commit", "sha", "hash"),
}


class CommitTable(CommitReader):
    """A table with a commit in each row."""

    table: Table

    def __init__(self, table: Table) -> None:
        self.table, self.format = table, f"commits-{table.container}"

    @staticmethod
    def fits(table: Table) -> bool:
        """Say whether a table has the columns of a diff and a message."""
        return bool(table.find("diff_code") or (table.find(*_ROLES["diff"]) and table.find(*_ROLES["message"])))

    def read_commits(self) -> Iterator[Commit]:
        columns = [name for names in _ROLES.values() if (name := self.table.find(*names))]
        for frame in self.table.read_frames(columns, large_cells=True):
            for commit in convert_rows(frame, self.table, self.table.find_first_row(frame)):
                if commit.message or commit.diff:
                    yield commit
                else:
                    self.table.counts.skip("neither message nor diff")


def convert_rows(frame: pl.DataFrame, table: Table, first_row: int = 1) -> Iterator[Commit]:
    """Yield the commit in each row. One without an id is named by its row, which counts from `first_row`."""
    diffs, messages, ids = (table.read_texts(frame, *names) for names in _ROLES.values())
    for row, (diff, message, id) in enumerate(zip(diffs, messages, ids, strict=True), first_row):
        commit = make_commit(id or f"row {row}", message.encode(), diff.encode())
        if diff.startswith(("From ", "commit ")):  # a whole patch, whose form would give its origin away
            whole = parse_entry(diff.encode(), commit.id)
            commit = replace(whole, id=commit.id, message=commit.message or whole.message)
        yield commit
