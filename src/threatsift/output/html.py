"""One self-contained page, to attach to a ticket."""

import base64
import hashlib
from importlib.resources import files
from typing import TextIO

from threatsift._util.phrases import when
from threatsift.output import charts
from threatsift.output.documents import render
from threatsift.output.ranking import RankingWriter
from threatsift.records.findings import InputReport

MAX_INPUTS = 500


class HtmlWriter(RankingWriter):
    most = 500

    def __init__(self, stream: TextIO) -> None:
        super().__init__(stream)
        self._inputs: list[InputReport] = []

    def input(self, report: InputReport) -> None:
        super().input(report)
        self._inputs.append(report)

    def close(self) -> None:
        script = (files("threatsift.output") / "templates/report.js").read_text(encoding="utf-8")
        inputs = sorted(
            self._inputs, key=lambda report: (report.status == "ok", not (report.message or report.suppressed))
        )
        page = render(
            "report.html",
            summary=self.summary.text(self.ranking.alerts),
            ranked=self.ranking.best(),
            counts=self.ranking.counts,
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
