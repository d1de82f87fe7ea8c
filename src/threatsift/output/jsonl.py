"""One JSON object a line: a record per finding, and one per input."""

import json

from threatsift.findings import Finding, InputReport
from threatsift.output.interface import Writer


class JsonlWriter(Writer):
    def finding(self, finding: Finding) -> None:
        self.stream.write(json.dumps(finding.to_record()) + "\n")

    def input(self, report: InputReport) -> None:
        self.stream.write(json.dumps(report.to_record()) + "\n")
        self.stream.flush()
