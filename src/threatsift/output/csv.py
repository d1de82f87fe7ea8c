"""A row per finding, for spreadsheets."""

import csv
import json
from typing import Any, TextIO

from threatsift.findings import Finding, InputReport
from threatsift.output.interface import Writer
from threatsift.output.safe_text import spreadsheet_cell

COLUMNS = Finding.__slots__


class CsvWriter(Writer):
    def __init__(self, stream: TextIO) -> None:
        super().__init__(stream)
        self._rows = csv.writer(stream, lineterminator="\n")
        self._rows.writerow(COLUMNS)

    def finding(self, finding: Finding) -> None:
        record = finding.to_record()
        self._rows.writerow(_cell(record[name]) for name in COLUMNS)

    def input(self, report: InputReport) -> None:
        """Inputs have other columns; their problems go to standard error, as in every format."""


def _cell(value: Any) -> str:
    if isinstance(value, list):
        value = "; ".join(value)
    if value is None:
        return ""
    return spreadsheet_cell(value) if isinstance(value, str) else json.dumps(value)
