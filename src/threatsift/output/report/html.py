"""One self-contained page, to attach to a ticket."""

import base64
import hashlib
from importlib.resources import files
from typing import TextIO

from threatsift.output.evidence import EvidenceCommands
from threatsift.output.ranking import RankingWriter
from threatsift.output.report.documents import render, write_page
from threatsift.records.commits.backports import rank
from threatsift.records.findings import InputReport

MAX_INPUTS = 500


class HtmlWriter(RankingWriter):
    """The writer of `--format html`."""

    most, most_cases, most_old_cases = 500, 200, 1000

    def __init__(self, stream: TextIO) -> None:
        super().__init__(stream)
        self._inputs: list[InputReport] = []

    def write_report(self, report: InputReport) -> None:
        super().write_report(report)
        self._inputs.append(report)

    def close(self) -> None:
        script = (files("threatsift.output.report") / "templates/report.js").read_text(encoding="utf-8")
        inputs = sorted(
            self._inputs, key=lambda report: (report.status == "ok", not (report.message or report.suppressed))
        )
        others = self.list_others()
        alerts = [best[0] for best, _ in others.values() if best and best[0].alert]
        page = render(
            "report.html",
            summary=self.summary.describe(self.alert_count),
            cases=self.cases,
            more_cases=self.more_cases,
            old_cases=self.old_cases,
            more_old_cases=self.more_old_cases,
            near_misses=self.near_misses,
            places={case.subject: at for at, case in reversed(list(enumerate(self.cases, 1)))},
            others=others,
            alerts=sorted(alerts, key=rank, reverse=True),
            counts=self.ranking.counts,
            unread=sum(report.status != "ok" for report in inputs),
            inputs=inputs[:MAX_INPUTS],
            more_inputs=len(inputs) - MAX_INPUTS,
            evidence=EvidenceCommands(self._inputs).list_commands,
            script=script,
            # The page's policy lets this one script run, and nothing load.
            script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        )
        write_page(page, self.stream)
        super().close()
