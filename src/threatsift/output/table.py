"""The ranked list for people: each finding with its reasons, then what was read."""

from typing import TextIO

from rich.console import Console
from rich.table import Table
from rich.text import Text

from threatsift._util.phrases import when
from threatsift.detectors.registry import spec_of
from threatsift.output.interface import Writer
from threatsift.output.ranking import RankingWriter
from threatsift.output.safe_text import defanged
from threatsift.records.blocks import FindingBlock
from threatsift.records.findings import Finding

_UNWRAPPED_WIDTH = 240
_MOST_NAMES = 3


class TableWriter(RankingWriter):
    most = 50

    def __init__(self, stream: TextIO) -> None:
        super().__init__(stream)
        self._console = Console(file=stream, width=None if stream.isatty() else _UNWRAPPED_WIDTH, highlight=False)

    def close(self) -> None:
        for detector, best in self.ranking.best().items():
            self._print(_table(detector, best))
            if (more := self.ranking.counts[detector] - len(best)) > 0:
                self._print(Text(f"and {more:,} more; --format jsonl or csv lists them all\n"))
        self._print(Text(self.summary.text(self.ranking.alerts), style="bold"))
        super().close()

    def _print(self, content: Table | Text) -> None:
        with self._console.capture() as captured:
            self._console.print(content)
        self.stream.writelines(line.rstrip() + "\n" for line in captured.get().splitlines())


class LiveTableWriter(TableWriter):
    """Prints each finding when it comes."""

    def finding(self, finding: Finding) -> None:
        table = _table(finding.detector, [finding])
        table.title, table.title_justify, table.show_header = f"{finding.state.upper()} {finding.id}", "left", False
        self.ranking.alerts += finding.alert and finding.state == "closed"
        self._print(table)

    def block(self, block: FindingBlock) -> None:
        Writer.block(self, block)


def _table(detector: str, findings: list[Finding]) -> Table:
    table = Table(box=None, pad_edge=False, padding=(0, 2, 1, 0))
    table.add_column("Score", no_wrap=True)
    table.add_column("Subject", overflow="fold", max_width=44)
    table.add_column(f"Finding ({detector})", overflow="fold")
    for finding in findings:
        subject = defanged(finding.subject) + (f"\n→ {defanged(finding.peer)}" if finding.peer else "")
        subject += "".join(f"\n  {defanged(name)}" for name in finding.peer_names[:_MOST_NAMES])
        score = Text(f"{finding.score:.2f}", style="bold red" if finding.alert else "dim")
        table.add_row(score, Text(subject, style="bold"), _explanation(finding))
    return table


def _explanation(finding: Finding) -> Text:
    text = Text(defanged(finding.title), style="bold" if finding.alert else "dim")
    shows_verdict = not finding.alert or spec_of(finding.detector).shows_verdict
    text = Text.assemble(text, f" ({defanged(finding.verdict)})" if shows_verdict else "")
    for reason in finding.reasons:
        text.append(f"\n- {defanged(reason)}")
    if "bpf" in finding.details:
        text.append(f"\nfilter: {finding.details['bpf']}", style="cyan")
    text.append(
        "\n" + ", ".join(filter(None, [defanged(finding.source), when(finding.start, finding.end)])), style="dim"
    )
    return text
