"""What the commands share: messages, progress bars, the output stream and exit statuses."""

import io
import json
import os
import re
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, TextIO, TypeVar

from threatsift._util.compiler import compile_notices
from threatsift._util.files import write_file_atomically
from threatsift.errors import UsageError
from threatsift.inputs.sources import Source
from threatsift.output.formats.interface import Writer
from threatsift.output.report.documents import Document
from threatsift.output.safe_text import defang
from threatsift.output.wording.summary import describe_suppressed
from threatsift.records.blocks import FindingBlock, Record
from threatsift.records.cases import Case
from threatsift.records.commits.backports import is_settled
from threatsift.records.findings import Finding, InputReport

Item = TypeVar("Item")

EXIT_CLEAN, EXIT_ALERTS, EXIT_TROUBLE = 0, 1, 2
CASE_FORMATS = ("table", "jsonl", "html")
_EXIT_CLOSED_PIPE = 141
_MOST_NOTES = 10
_OWN_OUTPUT = re.compile(
    rb'^(Score  Subject|No alerts|Nothing could|id,detector,|{"type": ?"(finding|input)")|<title>threatsift'
    rb'|^{"class_uid": 2004|^{"\$schema": "[^"]*sarif[^"]*", "version": "2.1.0", "runs": \[{"results": \[\n'
)


def complain(message: str) -> None:
    """Print a message on standard error, with any hostile text in it made harmless."""
    print(f"threatsift: {defang(message)}", file=sys.stderr)


@cache
def explain_compiling() -> None:
    """Say, once, why the command is slow to start."""
    complain("waiting for the compiler: what this input needs is compiled once, and kept for later runs")


def report_problem(report: InputReport) -> bool:
    """Print what went wrong with an input, and say whether anything did."""
    if report.message:
        complain(f"{report.source}: {report.message}")
    return report.status != "ok"


def report_counts(report: InputReport) -> None:
    """Print how much of a live input has been judged and skipped."""
    skipped = [f"{count:,} skipped ({reason})" for reason, count in report.skipped.items()]
    parts = [f"{report.judged:,} records judged so far", *skipped, report.message]
    complain(f"{report.source}: {'; '.join(filter(None, parts))}")


def refuse_to_overwrite(output: Path | None, inputs: Iterable[str]) -> None:
    """Raise `UsageError` if the output file is one of the inputs."""
    if output and output.is_file():
        for name in inputs:
            if os.path.isfile(name) and output.samefile(name):  # noqa: PTH113 (unlike Path, it never raises)
                raise UsageError(f"{output} is also an input; write to another file")


def refuse_cases(cases: bool, format: str) -> None:
    """Raise `UsageError` if cases are wanted in a format that cannot hold them."""
    if cases and format not in CASE_FORMATS:
        raise UsageError(f"{format.upper()} has no place for cases; use --cases with --format jsonl")


def is_earlier_output(output: Path | None, source: Source) -> bool:
    """Say whether a file in a scanned folder is the very file to write, and holds one of our reports."""
    if not (output and source.folder and output.name == Path(source.name).name and output.is_file()):
        return False
    with output.open("rb") as file:
        return output.samefile(source.name) and bool(_OWN_OUTPUT.search(file.read(2000)))


@contextmanager
def open_text_output(path: Path | None) -> Iterator[TextIO]:
    """Yield standard output, or a file that appears only when it is complete."""
    if path and str(path) != "-":
        with write_file_atomically(path) as draft, draft.open("w", encoding="utf-8", newline="") as file:
            yield file
        return
    if sys.stdout is None:
        raise UsageError("standard output is closed; name a file with --output")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        yield sys.stdout
        sys.stdout.flush()
    except BrokenPipeError:  # as in `| head`
        discard_output()
        sys.exit(_EXIT_CLOSED_PIPE)


def discard_output() -> None:
    """Send standard output nowhere after it has failed, or Python would try to flush it again at its exit."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


@contextmanager
def show_byte_progress(sources: Sequence[Source]) -> Iterator[Callable[[int], None]]:
    """Show a bar on standard error if that is a terminal, and yield the function that moves it.

    A second bar appears if the scan has to wait for the compiler.
    """
    if not sys.stderr.isatty():
        yield lambda count: None
        return
    from rich import console, progress

    terminal = console.Console(stderr=True)
    bars = progress.Progress(
        progress.BarColumn(),
        progress.DownloadColumn(),
        progress.TransferSpeedColumn(),
        progress.TimeRemainingColumn(),
        console=terminal,
        transient=True,
        redirect_stdout=sys.stdout.isatty(),
    )
    sizes = [source.size for source in sources]
    with bars, _show_compiling(terminal):
        task = bars.add_task("", total=None if None in sizes else sum(filter(None, sizes)))
        yield lambda count: bars.advance(task, count)


@contextmanager
def _show_compiling(terminal: Any) -> Iterator[None]:
    """Count compiled kernels on a bar that has no end, since only the input decides how many are needed."""
    from rich import progress

    label = progress.TextColumn("compiling kernel {task.completed}, once for all later runs")
    bar = progress.Progress(progress.BarColumn(), label, console=terminal, transient=True)
    task = bar.add_task("", total=None, visible=False)
    with bar, compile_notices.listen(lambda kernel_name: bar.update(task, advance=1, visible=True)):
        yield


def track(jobs: Sequence[Item], description: str) -> Iterable[Item]:
    """Yield the jobs, under a bar on standard error if that is a terminal."""
    from rich import console, progress

    terminal = console.Console(stderr=True)
    return progress.track(jobs, description, console=terminal, transient=True, disable=not sys.stderr.isatty())


def write_report(document: Document, record: dict[str, Any], format: str, path: Path | None) -> None:
    """Write a report for people as a table or a page, or its record as JSON."""
    with open_text_output(path) as stream:
        if format == "table":
            document.print_to(stream)
        else:
            stream.write((json.dumps(record, indent=1) if format == "json" else document.to_html()) + "\n")


def write_records(records: Iterable[Record | Case], writer: Writer, flush: bool = False) -> int:
    """Write the records, print the inputs' problems, and return the exit status that they call for."""
    alerts, trouble, notes = False, False, 0
    for record in records:
        if isinstance(record, Finding):
            alerts |= record.alert and not is_settled(record)
            writer.write_finding(record)
        elif isinstance(record, FindingBlock):
            alerts |= bool(record.alerts.any())
            writer.write_block(record)
        elif isinstance(record, Case):
            writer.write_case(record)
        else:
            notes += record.status == "ok" and bool(record.message)
            if record.status != "ok" or notes <= _MOST_NOTES:
                trouble |= report_problem(record)
            writer.write_report(record)
            if record.suppressed and not writer.shows_inputs:
                complain(f"{record.source}: {describe_suppressed(Counter(record.suppressed))}")
        if flush:
            writer.stream.flush()
    if notes > _MOST_NOTES:
        complain(f"{notes - _MOST_NOTES:,} more inputs have such notes; --format jsonl or html shows them")
    return EXIT_TROUBLE if trouble else EXIT_ALERTS if alerts else EXIT_CLEAN
