"""The ranked list for people: each case with its findings and their reasons, the other findings, and what was read."""

from typing import TextIO

from rich.console import Console
from rich.table import Table
from rich.text import Text

from threatsift._util.phrases import counted, when
from threatsift.detectors.registry import spec_of
from threatsift.output.case_text import credit, highest_steps, sharing
from threatsift.output.fix_text import backport_line, release_line
from threatsift.output.formats.interface import Writer
from threatsift.output.ranking import RankingWriter
from threatsift.output.rule_text import rule_effect
from threatsift.output.safe_text import defanged, defanged_peer, defanged_subject
from threatsift.records.backports import is_settled
from threatsift.records.blocks import FindingBlock
from threatsift.records.cases import Case
from threatsift.records.findings import Finding

_UNWRAPPED_WIDTH = 240
_MOST_NAMES, _MOST_STEPS = 3, 8


class TableWriter(RankingWriter):
    most, most_cases = 50, 50

    def __init__(self, stream: TextIO) -> None:
        super().__init__(stream)
        self._console = Console(file=stream, width=None if stream.isatty() else _UNWRAPPED_WIDTH, highlight=False)

    def close(self) -> None:
        if self.cases:
            self._print(_case_table(self.cases))
        if more := self.case_count - len(self.cases):
            self._print(Text(f"and {counted(more, 'more case')}; --cases --format jsonl lists them\n"))
        for detector, (best, more) in self.others().items():
            if best:
                self._print(_table(detector, best))
            if more:
                self._print(Text(f"and {more:,} more from {detector}; --format jsonl or csv lists them all\n"))
        self._print(Text(self.summary.text(self.ranking.alerts), style="bold"))
        super().close()

    def _print(self, content: Table | Text) -> None:
        with self._console.capture() as captured:
            self._console.print(content)
        self.stream.writelines(line.rstrip() + "\n" for line in captured.get().splitlines())
        if isinstance(content, Table):
            self.stream.write("\n")


class LiveTableWriter(TableWriter):
    """Prints each finding when it comes."""

    def __init__(self, stream: TextIO) -> None:
        super().__init__(stream)
        self._open_alerts: set[str] = set()

    def close(self) -> None:
        # With saved state, a watch ends without closing them.
        self.ranking.alerts += len(self._open_alerts)
        super().close()

    def finding(self, finding: Finding) -> None:
        table = _table(finding.detector, [finding])
        table.title, table.title_justify, table.show_header = f"{finding.state.upper()} {finding.id}", "left", False
        self.ranking.alerts += finding.alert and finding.state == "closed"
        (self._open_alerts.add if finding.alert and finding.state == "open" else self._open_alerts.discard)(finding.id)
        self._print(table)

    def block(self, block: FindingBlock) -> None:
        Writer.block(self, block)

    def case(self, case: Case) -> None:
        table = _case_table([case], with_findings=False)
        table.title, table.title_justify, table.show_header = f"CASE {case.id}", "left", False
        self._print(table)


def _columns(heading: str) -> Table:
    table = Table(box=None, pad_edge=False, padding=(0, 2, 1, 0))
    table.add_column("Score", no_wrap=True)
    table.add_column("Subject", overflow="fold", max_width=44)
    table.add_column(heading, overflow="fold")
    return table


def _case_table(cases: list[Case], with_findings: bool = True) -> Table:
    table = _columns("Case")
    for case in cases:
        lines = [Text(defanged(case.title), style="bold"), *(Text(defanged(line)) for line in sharing(case))]
        if with_findings:
            steps = highest_steps(case, _MOST_STEPS)
            lines += map(_step, steps)
            if more := len(case.timeline) - len(steps):
                lines.append(Text(f"* and {more:,} more; --cases --format jsonl lists them", style="dim"))
        subject = "\n".join(map(defanged, filter(None, [case.subject, case.host_name])))
        table.add_row(Text(f"{case.score:.2f}", style="bold red"), Text(subject, style="bold"), Text("\n").join(lines))
    return table


def _step(finding: Finding) -> Text:
    peer = " ".join(map(defanged_peer, _peers(finding)))
    text = Text(defanged(f"* {finding.title}{peer and ' → '}{peer}"), style="" if finding.alert else "dim")
    text.append(defanged(f" ({credit(finding)})"), style="dim")
    return Text.assemble(text, _particulars(finding, "  "))


def _peers(finding: Finding) -> list[str]:
    return list(dict.fromkeys(filter(None, [finding.peer, *finding.peer_names[:_MOST_NAMES]])))


def _table(detector: str, findings: list[Finding]) -> Table:
    table = _columns(f"Finding ({detector})")
    for finding in findings:
        peers = "\n  ".join(map(defanged_peer, _peers(finding)))
        subject = defanged_subject(finding) + (peers and f"\n→ {peers}")
        score = Text(f"{finding.score:.2f}", style="bold red" if finding.alert else "dim")
        table.add_row(score, Text(subject, style="bold"), _explanation(finding))
    return table


def _explanation(finding: Finding) -> Text:
    text = Text(defanged(finding.title), style="bold" if finding.alert else "dim")
    shows_verdict = not finding.alert or spec_of(finding.detector).shows_verdict
    return Text.assemble(text, f" ({defanged(finding.verdict)})" if shows_verdict else "", _particulars(finding))


def _particulars(finding: Finding, indent: str = "") -> Text:
    text = Text()
    if status := backport_line(finding.details):
        text.append(f"\n{indent}{defanged(status)}", style="green" if is_settled(finding) else "bold yellow")
    if release := release_line(finding.details):
        text.append(f"\n{indent}{defanged(release)}", style="cyan")
    for reason in finding.reasons:
        text.append(f"\n{indent}- {defanged(reason)}")
    if "bpf" in finding.details:
        text.append(f"\n{indent}filter: {finding.details['bpf']}", style="cyan")
    if effect := rule_effect(finding.details):
        text.append(f"\n{indent}rule (in --format jsonl or html): {effect}", style="cyan")
    place = ", ".join(filter(None, [defanged(finding.source), when(finding.start, finding.end)]))
    text.append(f"\n{indent}{place}", style="dim")
    return text
