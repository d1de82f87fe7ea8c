"""Writing what `threatsift cases` lists, in the formats of a scan."""

from collections.abc import Sequence

from threatsift._util.phrases import format_count
from threatsift.output.formats.interface import Writer
from threatsift.output.formats.jsonl import JsonlWriter
from threatsift.output.ranking import RankingWriter
from threatsift.records.cases import Case
from threatsift.records.findings import Finding


def write_cases(cases: Sequence[Case], alerts: Sequence[Finding], writer: Writer, in_full: bool = False) -> None:
    """Write the cases, and with `in_full` the old ones too with all their reasons.

    Formats that have no place for cases take their alerts, as they do those outside any case.
    """
    if isinstance(writer, RankingWriter):
        writer.shortens_old_cases = not in_full
    in_cases = {id for case in cases for id in case.findings}
    for alert in alerts:
        if not (isinstance(writer, JsonlWriter) and alert.id in in_cases):
            writer.write_finding(alert)
    for case in cases:
        writer.write_case(case)
    if isinstance(writer, RankingWriter):
        new = sum(bool(case.is_new) for case in cases)
        headline = f"{format_count(len(cases), 'case')} ({new:,} new) and {format_count(len(alerts), 'alert')}."
        writer.summary.headline = headline if alerts else "No open cases."
    writer.close()
