"""A row per finding, for spreadsheets."""

import csv
import json
import re
from typing import Any, TextIO

from threatsift.output.formats.interface import Writer
from threatsift.output.safe_text import FORMULA, escape_cell
from threatsift.records.blocks import FindingBlock
from threatsift.records.findings import Finding

# Spreadsheets and scripts find columns by their place, so this list only ever grows at its end.
COLUMNS = (
    "id", "detector", "model", "source", "subject", "peer", "peer_names", "alert", "verdict", "score", "title",
    "state", "start", "end", "reasons", "details",
)  # fmt: skip


class CsvWriter(Writer):
    """The writer of `--format csv`."""

    shows_inputs = False

    def __init__(self, stream: TextIO) -> None:
        super().__init__(stream)
        self._rows = csv.writer(stream, lineterminator="\n")
        self._rows.writerow(COLUMNS)

    def write_finding(self, finding: Finding) -> None:
        record = finding.to_record()
        self._rows.writerow(_format_cell(record[name]) for name in COLUMNS)

    def write_block(self, block: FindingBlock) -> None:
        import polars as pl

        for frame in block.make_text_frames():
            cells = frame.select(COLUMNS).with_columns(
                pl.col("reasons", "peer_names").list.join("; "), pl.col("details").struct.json_encode()
            )
            # Only text that came from the input can need care, and it rarely does.
            risky = cells.select(pl.col(pl.String).str.contains(f"{FORMULA}|[^ -~]").any())
            if any(risky.row(0)):
                texts = pl.col(pl.String).map_elements(escape_cell, pl.String)
                cells = cells.with_columns(texts)
            self.stream.write(
                cells.with_columns(pl.col("peer_names").replace("", None)).write_csv(include_header=False)
            )


def _format_cell(value: Any) -> str:
    if isinstance(value, list):
        value = "; ".join(value)
    if value is None:
        return ""
    if isinstance(value, dict):
        # The escape keeps the JSON's meaning, which a `'` would change.
        return re.sub(FORMULA, r"\\u003b\2", json.dumps(value))
    return escape_cell(value) if isinstance(value, str) else json.dumps(value)
