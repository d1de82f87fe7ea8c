"""Running `scan` on some jobs in one call, and sorting its records back to them.

Much of a small scan's time is the same for one input as for thirty, so waiting jobs share a call.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from threatsift._util.faults import describe_fault
from threatsift.engine.scan.run import Scan
from threatsift.errors import ThreatsiftError
from threatsift.inputs.sources import Content, Source
from threatsift.inputs.streams import read_pieces
from threatsift.records.blocks import FindingBlock
from threatsift.records.findings import HIDDEN_TARGETS, Finding, InputReport, make_finding_id
from threatsift.records.settings import Settings
from threatsift.server.scanning.jobs import MOST_FINDINGS, Job, Result, report_failure

_LONGEST_URL = 2000
_PLAIN_URL = re.compile(rb"https?://[\w.~:/?#@!$&*+=%-]+")


def judge_jobs(jobs: Sequence[Job], settings: Settings, on_progress: Callable[[float], None]) -> list[Result]:
    """Scan jobs that have the same options. `on_progress` is given the share of a job's bytes that has been read.

    Jobs that share a call are named by their content, so those of one name are scanned once.
    """
    settings = replace(settings, include_all=jobs[0].include_all, state=settings.state if jobs[0].remember else None)
    distinct = list({job.name: job for job in jobs}.values())
    try:
        results = _judge_urls(distinct, settings)
        rest = [job for job in distinct if job.name not in results]
        contents = {job.name: Content(partial(_read, job, on_progress), job.size, is_repeatable=True) for job in rest}
        results |= scan_contents(contents, settings)
    except Exception as error:
        if len(distinct) > 1:
            return [result for job in jobs for result in judge_jobs([job], settings, on_progress)]
        message = str(error) if isinstance(error, ThreatsiftError) else describe_fault(error)
        return [report_failure(job, message) for job in jobs]
    return [results[job.name] for job in jobs]


def scan_contents(contents: dict[str, Content], settings: Settings) -> dict[str, Result]:
    """Return the result of each content, by its name."""
    results = {name: Result() for name in contents}

    def find_result(source: str) -> Result:
        return next(iter(results.values())) if len(results) == 1 else results[source.partition("!")[0]]

    sources = [Source(name, content=content) for name, content in contents.items()]
    for record in Scan(settings).run([], sources) if sources else ():
        if isinstance(record, InputReport):
            find_result(record.source).reports.append(record)
        elif isinstance(record, Finding):
            _add_findings(find_result(record.source), [record], record.alert)
        elif isinstance(record, FindingBlock) and len(record.scores):
            best = list(record.pick_best(MOST_FINDINGS, above=-1))
            _add_findings(find_result(best[0].source), best, int(record.alerts.sum()))
    for result in results.values():
        _keep_highest(result)
    return results


def hold_bytes(content: bytes) -> Content:
    """Make the content of a source from bytes in memory."""
    return Content(partial(iter, [content]), len(content), is_repeatable=True)


def _judge_urls(jobs: Sequence[Job], settings: Settings) -> dict[str, Result]:
    """Scan the jobs that are one plain URL each as one list. If anything is said of that list, return nothing."""
    bodies = {
        job.name: Path(job.path).read_bytes().strip() for job in jobs if job.can_share and job.size < _LONGEST_URL
    }
    urls = {name: body.decode() for name, body in bodies.items() if _PLAIN_URL.fullmatch(body)}
    if not urls:
        return {}
    # Bodies that differ only in their white space are one URL.
    distinct = dict.fromkeys(urls.values())
    (joined,) = scan_contents({"list": hold_bytes("\n".join(distinct).encode())}, settings).values()
    report = joined.reports[0]
    is_plain = report.status == "ok" and report.judged == len(distinct) and not (report.skipped or report.suppressed)
    is_plain = is_plain and HIDDEN_TARGETS not in (report.message or "")
    if not is_plain or any(finding.subject not in distinct for finding in joined.findings):
        return {}
    results = {}
    for name, url in urls.items():
        own = [_move_finding(finding, name) for finding in joined.findings if finding.subject == url]
        results[name] = Result(own, [replace(report, source=name, records=1)], sum(each.alert for each in own))
    return results


def _move_finding(finding: Finding, source: str) -> Finding:
    """Make a finding on a row of the joined list into one on an upload of its own."""
    id = make_finding_id(finding.model, source, finding.peer)
    details = {name: 1 if name == "row" else value for name, value in finding.details.items()}
    return replace(finding, id=id, key=id, source=source, details=details)


def _read(job: Job, on_progress: Callable[[float], None]) -> Iterator[bytes]:
    with Path(job.path).open("rb") as file:
        for piece in read_pieces(file):
            yield piece
            if file.tell() < job.size:
                on_progress(file.tell() / job.size)


def _add_findings(result: Result, findings: list[Finding], alert_count: int) -> None:
    result.findings += findings
    result.alert_count += alert_count
    if len(result.findings) > 2 * MOST_FINDINGS:
        _keep_highest(result)


def _keep_highest(result: Result) -> None:
    result.findings = sorted(result.findings, key=lambda each: (not each.alert, -each.score))[:MOST_FINDINGS]
