"""The ranked list for people: each case with its findings and their reasons, the other findings, and what was read."""

from typing import TextIO

from rich.table import Table
from rich.text import Text

from threatsift._util.phrases import format_count, format_span
from threatsift.detectors.registry import get_spec
from threatsift.output.formats.interface import Writer
from threatsift.output.ranking import RankingWriter
from threatsift.output.safe_text import defang, defang_peer, defang_subject
from threatsift.output.terminal import Printer
from threatsift.output.wording.case_text import (
    describe_credit,
    list_host_names,
    pick_steps,
    tell_download,
    tell_memory,
    tell_related,
)
from threatsift.output.wording.fix_text import describe_backport, describe_release
from threatsift.output.wording.rule_text import describe_rule_effect
from threatsift.records.blocks import FindingBlock
from threatsift.records.cases import Case, Download
from threatsift.records.commits.backports import is_settled
from threatsift.records.findings import Finding
from threatsift.triage.cases.chain import get_start
from threatsift.triage.cases.techniques import DOWNLOAD, name_technique

_MOST_NAMES, _MOST_STEPS, _MOST_DOWNLOADS = 3, 8, 5


class TableWriter(RankingWriter):
    """The table of a scan, which is printed when all is known."""

    most, most_cases, most_old_cases = 50, 50, 100

    def __init__(self, stream: TextIO) -> None:
        super().__init__(stream)
        self._print = Printer(stream).print

    def close(self) -> None:
        if self.cases:
            self._print(_tabulate_cases(self.cases))
        if self.more_cases:
            self._print(Text(f"and {format_count(self.more_cases, 'more case')}; --cases --format jsonl lists them\n"))
        if self.old_cases:
            self._print(_tabulate_old_cases(self.old_cases))
            self._print(Text("`threatsift cases ID --state DIR` shows one of these in full.\n", style="dim"))
        if self.more_old_cases:
            self._print(Text(f"and {self.more_old_cases:,} more older cases; --cases --format jsonl lists them\n"))
        for detector, (best, more) in self.list_others().items():
            if best:
                self._print(_tabulate_findings(detector, best))
            if more:
                self._print(Text(f"and {more:,} more from {detector}; --format jsonl or csv lists them all\n"))
        self._print(Text(self.summary.describe(self.alert_count), style="bold"))
        if self.near_misses:
            self._print(Text("The nearest misses, which --all explains:"))
        for miss in self.near_misses:
            peers = "".join(f" → {defang_peer(peer)}" for peer in _list_peers(miss)[-1:])
            self._print(
                Text(f"  {defang_subject(miss)}{peers}: {defang(miss.title)} ({miss.detector} {miss.score:.2f})")
            )
        super().close()


class LiveTableWriter(TableWriter):
    """The table of a watch, which prints each finding when it comes."""

    def __init__(self, stream: TextIO) -> None:
        super().__init__(stream)
        self._open_alerts: set[str] = set()

    def close(self) -> None:
        # With saved state, a watch ends without closing them.
        self.alert_count += len(self._open_alerts)
        super().close()

    def write_finding(self, finding: Finding) -> None:
        table = _tabulate_findings(finding.detector, [finding])
        table.title, table.title_justify, table.show_header = f"{finding.state.upper()} {finding.id}", "left", False
        self.alert_count += finding.alert and finding.state == "closed"
        if finding.alert and finding.state == "open":
            self._open_alerts.add(finding.id)
        else:
            self._open_alerts.discard(finding.id)
        self._print(table)

    def write_block(self, block: FindingBlock) -> None:
        Writer.write_block(self, block)

    def write_case(self, case: Case) -> None:
        table = _tabulate_cases([case], with_findings=False)
        table.title, table.title_justify, table.show_header = f"CASE {case.id}", "left", False
        self._print(table)


def _start_table(heading: str) -> Table:
    table = Table(box=None, pad_edge=False, padding=(0, 2, 1, 0))
    table.add_column("Score", no_wrap=True)
    table.add_column("Subject", overflow="fold", max_width=44)
    table.add_column(heading, overflow="fold")
    return table


def _tabulate_cases(cases: list[Case], with_findings: bool = True) -> Table:
    table = _start_table("Case")
    for case in cases:
        lines = [Text(defang(case.title), style="bold"), *(Text(defang(line)) for line in tell_related(case))]
        if with_findings:
            steps = pick_steps(case, _MOST_STEPS)
            downloads = [(each.time, _describe_download(each, case)) for each in case.downloads[-_MOST_DOWNLOADS:]]
            timed = [*downloads, *((get_start(each), _describe_step(each, case)) for each in steps)]
            lines += [line for _, line in sorted(timed, key=lambda pair: pair[0])]
            more = len(case.timeline) - len(steps)
            if more:
                lines.append(Text(f"* and {more:,} more; --cases --format jsonl lists them", style="dim"))
        if case.is_new is not None:
            lines.insert(1, Text(defang(f"Case {case.id}, {tell_memory(case)}"), style="cyan"))
        subject = "\n".join(map(defang, filter(None, [case.subject, *list_host_names(case)])))
        table.add_row(Text(f"{case.score:.2f}", style="bold red"), Text(subject, style="bold"), Text("\n").join(lines))
    return table


def _tabulate_old_cases(cases: list[Case]) -> Table:
    table = _start_table("Older case")
    table.padding = (0, 2, 0, 0)
    for case in cases:
        about = Text(defang(f" (case {case.id}, {tell_memory(case)})"), style="dim")
        table.add_row(f"{case.score:.2f}", Text(defang(case.subject)), Text(defang(case.title)) + about)
    return table


def _describe_download(download: Download, case: Case) -> Text:
    text = Text(defang(f"* {tell_download(download)}"))
    if any(step.kind == "download" and step.start and step.start <= download.time for step in case.chain):
        text.append(f" ({name_technique(DOWNLOAD)})", style="dim")
    facts = [format_span(download.time, None), download.sha256 and f"SHA-256 {download.sha256}"]
    text.append("\n  " + defang(", ".join(filter(None, facts))), style="dim")
    return text


def _describe_step(finding: Finding, case: Case) -> Text:
    peer = " ".join(each for each in map(defang_peer, _list_peers(finding)) if each not in finding.title.split())
    origin = f"From {finding.host}: " if finding.host not in (None, case.subject) else ""
    headline = f"* {origin}{finding.title} → {peer}" if peer else f"* {origin}{finding.title}"
    text = Text(defang(headline), style="" if finding.alert else "dim")
    text.append(defang(f" ({describe_credit(finding)})"), style="dim")
    return Text.assemble(text, _list_particulars(finding, "  "))


def _list_peers(finding: Finding) -> list[str]:
    names = (name for name in finding.peer_names[:_MOST_NAMES] if not (finding.peer or "").startswith(f"{name}:"))
    return list(dict.fromkeys(filter(None, [finding.peer, *names])))


def _tabulate_findings(detector: str, findings: list[Finding]) -> Table:
    table = _start_table(f"Finding ({detector})")
    for finding in findings:
        peers = "\n  ".join(map(defang_peer, _list_peers(finding)))
        subject = defang_subject(finding) + (peers and f"\n→ {peers}")
        score = Text(f"{finding.score:.2f}", style="bold red" if finding.alert else "dim")
        table.add_row(score, Text(subject, style="bold"), _explain(finding))
    return table


def _explain(finding: Finding) -> Text:
    text = Text(defang(finding.title), style="bold" if finding.alert else "dim")
    shows_verdict = not finding.alert or get_spec(finding.detector).shows_verdict
    return Text.assemble(text, f" ({defang(finding.verdict)})" if shows_verdict else "", _list_particulars(finding))


def _list_particulars(finding: Finding, indent: str = "") -> Text:
    text = Text()
    status, release = describe_backport(finding.details), describe_release(finding.details)
    if status:
        text.append(f"\n{indent}{defang(status)}", style="green" if is_settled(finding) else "bold yellow")
    if release:
        text.append(f"\n{indent}{defang(release)}", style="cyan")
    for reason in finding.reasons:
        text.append(f"\n{indent}- {defang(reason)}")
    if "bpf" in finding.details:
        text.append(f"\n{indent}filter: {finding.details['bpf']}", style="cyan")
    effect = describe_rule_effect(finding.details)
    if effect:
        text.append(f"\n{indent}rule (in --format jsonl or html): {effect}", style="cyan")
    # The id is shown where it can be marked.
    id = f"id {finding.id}" if finding.is_new is not None and finding.alert else ""
    place = ", ".join(filter(None, [defang(finding.source), format_span(finding.start, finding.end), id]))
    text.append(f"\n{indent}{place}", style="dim")
    return text
