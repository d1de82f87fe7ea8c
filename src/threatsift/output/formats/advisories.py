"""The records of `--advisories` in each format."""

import csv
import json
from collections import Counter
from collections.abc import Callable, Sequence
from typing import TextIO

from threatsift.errors import UsageError
from threatsift.output.formats.openvex import OpenvexWriter
from threatsift.output.formats.sarif import SarifWriter
from threatsift.output.report.documents import Document, Section, write_page
from threatsift.output.safe_text import defang, escape_cell
from threatsift.output.wording.summary import NOTHING_READ
from threatsift.records.commits.advisories import Advisory
from threatsift.records.findings import InputReport

Advisories = Sequence[Advisory]
Reports = Sequence[InputReport]

_COLUMNS = (
    "id", "aliases", "title", "severity", "source", "against", "status", "fixes", "candidates", "introduced",
    "introduced_by", "pick", "depends_on", "reasons",
)  # fmt: skip
_STYLES = {"affected": "bold red", "unknown": "bold yellow", "fixed": "green", "not affected": "green"}
_MOST_FIXES, _MOST_CANDIDATES, _MOST_PICKS = 3, 3, 12


def choose_format(format: str) -> Callable[[TextIO, Advisories, Reports], None]:
    """Return the function that writes advisories and the reports on their inputs in this format."""
    if format not in _FORMATS:
        raise UsageError(f"--format {format} has no place for advisories; choose from {', '.join(_FORMATS)}")
    return _FORMATS[format]


def _write_table(stream: TextIO, advisories: Advisories, reports: Reports) -> None:
    from rich.table import Table
    from rich.text import Text

    from threatsift.output.terminal import Printer

    has_status = any(advisory.status for advisory in advisories)
    table = Table(box=None, pad_edge=False, padding=(0, 2, 1, 0))
    for heading in ("Advisory", "Status", "Fix") if has_status else ("Advisory", "Fix"):
        table.add_column(heading, overflow="fold", no_wrap=heading != "Fix")
    for advisory in advisories:
        names = Text("\n".join(map(defang, _list_names(advisory))), style="bold")
        status = [Text(advisory.status, style=_STYLES[advisory.status])] if advisory.status else []
        lines = [
            *(Text(line, style="cyan") for line in _list_commits(advisory)),
            *(Text(defang(f"- {reason}")) for reason in advisory.reasons),
        ]
        title = [Text(defang(advisory.title), style="bold")] if advisory.title else []
        table.add_row(names, *status, Text("\n").join([*title, *lines]))
    printer = Printer(stream)
    if advisories:
        printer.print(table)
    printer.print(Text(_summarise(advisories), style="bold"))


def _write_html(stream: TextIO, advisories: Advisories, reports: Reports) -> None:
    rows = [
        {
            "Advisory": " ".join(_list_names(advisory)),
            **({"Status": advisory.status} if advisory.status else {}),
            "Title": defang(advisory.title),
            "Commits": "; ".join(_list_commits(advisory)),
            "Reasons": defang("; ".join(advisory.reasons)),
        }
        for advisory in advisories
    ]
    inputs = [{"Input": each.source, "Status": each.status, "Notes": defang(each.message or "")} for each in reports]
    sections = [Section("Advisories", _summarise(advisories), rows), Section("What was read", rows=inputs)]
    page = Document("threatsift: advisories", sections).to_html()
    write_page(page, stream)


def _write_jsonl(stream: TextIO, advisories: Advisories, reports: Reports) -> None:
    records = [*(each.to_record() for each in advisories), *(each.to_record() for each in reports)]
    stream.writelines(json.dumps(record) + "\n" for record in records)


def _write_csv(stream: TextIO, advisories: Advisories, reports: Reports) -> None:
    rows = csv.writer(stream, lineterminator="\n")
    rows.writerow(_COLUMNS)
    for advisory in advisories:
        values = (getattr(advisory, name) for name in _COLUMNS)
        rows.writerow(escape_cell("; ".join(each) if isinstance(each, tuple) else str(each or "")) for each in values)


def _write_with(kind: type[SarifWriter | OpenvexWriter]) -> Callable[[TextIO, Advisories, Reports], None]:
    def write(stream: TextIO, advisories: Advisories, reports: Reports) -> None:
        writer = kind(stream)
        for advisory in advisories:
            writer.write_advisory(advisory)
        for report in reports:
            writer.write_report(report)
        writer.close()

    return write


def _list_names(advisory: Advisory) -> list[str]:
    return [advisory.id, *(alias for alias in advisory.aliases if alias.startswith("CVE-"))][:3]


def _list_commits(advisory: Advisory) -> list[str]:
    """Return a line for each of the first fixes or candidates, and one with the commits to pick."""
    kind, ids, most = (
        ("fix", advisory.fixes, _MOST_FIXES) if advisory.fixes else ("candidate", advisory.candidates, _MOST_CANDIDATES)
    )
    lines = [defang(f"{kind} {id[:12]} {advisory.subjects[id]}") for id in ids[:most]]
    if len(ids) > most:
        lines.append(f"and {len(ids) - most} more in --format jsonl")
    if advisory.pick:
        rest = f" and {len(advisory.pick) - _MOST_PICKS} more" if len(advisory.pick) > _MOST_PICKS else ""
        lines.append(f"pick in this order: {' '.join(id[:12] for id in advisory.pick[:_MOST_PICKS])}{rest}")
    return lines


def _summarise(advisories: Advisories) -> str:
    if not advisories:
        return NOTHING_READ
    named = sum(bool(advisory.fixes) for advisory in advisories)
    total = "1 advisory" if len(advisories) == 1 else f"{len(advisories):,} advisories"
    text = f"{total}: {named:,} with a named fix, {len(advisories) - named:,} without."
    counts = Counter(str(advisory.status) for advisory in advisories)
    if advisories[0].against:
        text += f" {advisories[0].against}: {', '.join(f'{counts[each]:,} {each}' for each in _STYLES)}."
    return defang(text)


_FORMATS = {
    "table": _write_table,
    "jsonl": _write_jsonl,
    "csv": _write_csv,
    "html": _write_html,
    "sarif": _write_with(SarifWriter),
    "openvex": _write_with(OpenvexWriter),
}
