"""A worker process. It reads the settings and then lists of jobs from standard input, and writes their results."""

import os
import pickle
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from threatsift._util.faults import unexpected
from threatsift.engine.scan.run import Scan
from threatsift.errors import ThreatsiftError
from threatsift.inputs.sources import Content, Source
from threatsift.inputs.streams import read_pieces
from threatsift.records.blocks import FindingBlock
from threatsift.records.findings import Finding, InputReport
from threatsift.records.settings import Settings
from threatsift.server.scanning.jobs import MOST_FINDINGS, Job, Result, report_failure

_WARM_UPS = (
    b"https://www.example.org/\n",
    b"From: a@example.org\nTo: b@example.org\nSubject: Hello\nContent-Type: text/html\n\n"
    b'<a href="https://example.org/a">Hello</a>\n',
)


def serve_jobs() -> None:
    """Answer until the server closes the pipe. Each message is a pickle, behind four bytes of its length."""
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # what a library prints must not mix with the answers

    def send(message: object) -> None:
        content = pickle.dumps(message)
        answers.write(len(content).to_bytes(4) + content)
        answers.flush()

    with suppress(EOFError, BrokenPipeError):
        settings = pickle.load(sys.stdin.buffer)
        for content in _WARM_UPS:
            source = Source("warm-up", content=Content(partial(iter, [content]), len(content)))
            with suppress(ThreatsiftError):  # a list that cannot be read is reported with each job
                list(Scan(replace(settings, state=None)).run([], [source]))
        send([])
        while True:
            send(judge_jobs(pickle.load(sys.stdin.buffer), settings, send))


def judge_jobs(jobs: Sequence[Job], settings: Settings, on_progress: Callable[[float], None]) -> list[Result]:
    """Scan jobs that have the same options. `on_progress` is given the share of a job's bytes that has been read."""
    settings = replace(settings, include_all=jobs[0].include_all, state=settings.state if jobs[0].remember else None)
    contents = (Content(partial(_read, job, on_progress), job.size, is_repeatable=True) for job in jobs)
    sources = [Source(job.name, content=content) for job, content in zip(jobs, contents, strict=True)]
    results = {job.name: Result() for job in jobs}

    def find_result(source: str) -> Result:
        return results.get(source.partition("!")[0]) or results[jobs[0].name]

    try:
        for record in Scan(settings).run([], sources):
            if isinstance(record, InputReport):
                find_result(record.source).reports.append(record)
            elif isinstance(record, Finding):
                _add_findings(find_result(record.source), [record], record.alert, 1)
            elif isinstance(record, FindingBlock) and len(record.scores):
                best = list(record.best(MOST_FINDINGS, above=-1))
                _add_findings(find_result(best[0].source), best, int(record.alerts.sum()), len(record.scores))
    except Exception as error:
        if len(jobs) > 1:
            return [result for job in jobs for result in judge_jobs([job], settings, on_progress)]
        return [report_failure(jobs[0], str(error) if isinstance(error, ThreatsiftError) else unexpected(error))]
    for result in results.values():
        _keep_highest(result)
    return list(results.values())


def _read(job: Job, on_progress: Callable[[float], None]) -> Iterator[bytes]:
    with Path(job.path).open("rb") as file:
        for piece in read_pieces(file):
            yield piece
            if file.tell() < job.size:
                on_progress(file.tell() / job.size)


def _add_findings(result: Result, findings: list[Finding], alert_count: int, finding_count: int) -> None:
    result.findings += findings
    result.alert_count += alert_count
    result.finding_count += finding_count
    if len(result.findings) > 2 * MOST_FINDINGS:
        _keep_highest(result)


def _keep_highest(result: Result) -> None:
    result.findings = sorted(result.findings, key=lambda each: (not each.alert, -each.score))[:MOST_FINDINGS]
