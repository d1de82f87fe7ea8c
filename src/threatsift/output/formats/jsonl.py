"""One JSON object a line: a record per finding, per input and per case."""

import json
import re

from threatsift.output.formats.interface import Writer
from threatsift.records.blocks import FindingBlock
from threatsift.records.cases import Case
from threatsift.records.findings import SCHEMA, Finding, InputReport

_UNESCAPED = re.compile(r"[^\x00-\x7e]+")


class JsonlWriter(Writer):
    """The writer of `--format jsonl`."""

    def write_finding(self, finding: Finding) -> None:
        self.stream.write(json.dumps(finding.to_record()) + "\n")

    def write_block(self, block: FindingBlock) -> None:
        import polars as pl

        for frame in block.make_text_frames():
            lines = frame.select(
                pl.lit("finding").alias("type"), pl.lit(SCHEMA).alias("schema"), pl.all()
            ).write_ndjson()
            # Log filters match this text, so it is spaced as in every other record.
            lines = lines.replace('{"type":"finding",', '{"type": "finding", ')
            # Polars leaves other scripts and their control characters unescaped.
            is_plain = lines.isascii() and "\x7f" not in lines
            self.stream.write(lines if is_plain else _UNESCAPED.sub(lambda run: json.dumps(run[0])[1:-1], lines))

    def write_case(self, case: Case) -> None:
        self.stream.write(json.dumps(case.to_record()) + "\n")

    def write_report(self, report: InputReport) -> None:
        self.stream.write(json.dumps(report.to_record()) + "\n")
        self.stream.flush()
