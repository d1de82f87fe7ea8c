"""One self-contained page, to attach to a ticket."""

import base64
import hashlib
from importlib.resources import files
from typing import TextIO

from threatsift.blocks import FindingBlock
from threatsift.findings import Finding, InputReport
from threatsift.output import charts
from threatsift.output.documents import render
from threatsift.output.interface import Writer
from threatsift.output.ranking import Ranking
from threatsift.output.summary import Summary
from threatsift.phrases import when

MAX_SHOWN, MAX_INPUTS = 500, 500


class HtmlWriter(Writer):
    def __init__(self, stream: TextIO) -> None:
        super().__init__(stream)
        self._ranking, self._summary = Ranking(MAX_SHOWN), Summary()
        self._inputs: list[InputReport] = []

    def finding(self, finding: Finding) -> None:
        self._ranking.add(finding)

    def block(self, block: FindingBlock) -> None:
        self._ranking.add_block(block)

    def input(self, report: InputReport) -> None:
        self._summary.add(report)
        self._inputs.append(report)

    def close(self) -> None:
        script = (files("threatsift.output") / "templates/report.js").read_text(encoding="utf-8")
        inputs = sorted(
            self._inputs, key=lambda report: (report.status == "ok", not (report.message or report.suppressed))
        )
        page = render(
            "report.html",
            summary=self._summary.text(self._ranking.alerts),
            ranked=self._ranking.best(),
            counts=self._ranking.counts,
            inputs=inputs[:MAX_INPUTS],
            more_inputs=len(inputs) - MAX_INPUTS,
            charts=charts,
            when=when,
            script=script,
            # The page's policy lets this one script run, and nothing load.
            script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        )
        self.stream.write(page.encode("ascii", "xmlcharrefreplace").decode() + "\n")
        super().close()
