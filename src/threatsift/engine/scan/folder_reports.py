"""One report for each folder, on the files that were passed over and on its Zeek logs as a whole."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from threatsift.engine.scan.empty_files import EmptyFile
from threatsift.errors import IndicatorListError, UnwantedInputError
from threatsift.inputs.members import SkippedFile, report_on_folder
from threatsift.inputs.sources import CheckoutPageError, Source, SpecialFileError, is_folder
from threatsift.records.blocks import Record
from threatsift.records.findings import InputReport


def add_folder_reports(
    outcomes: Iterable[Record | EmptyFile | SkippedFile],
    names: Sequence[str],
    sources: Sequence[Source],
    lists: Sequence[str],
) -> Iterator[Record | EmptyFile]:
    """Yield the outcomes without the skips, and then the folders' reports. `lists` are the paths of `--intel`."""
    inputs = Counter(source.folder or source.directory or source.name for source in sources)
    skipped: dict[str, list[SkippedFile]] = {name: [] for name in names if is_folder(name)}
    notes: dict[Path, list[InputReport]] = defaultdict(list)
    # The notes on a timeline wait for the report that its folder may get here.
    named = {*map(Path, skipped), *(Path(each.directory) for each in sources if not each.folder and each.directory)}
    for outcome in outcomes:
        if isinstance(outcome, InputReport) and outcome.format == "folder" and Path(outcome.source) in named:
            notes[Path(outcome.source)].append(outcome)
        elif not isinstance(outcome, SkippedFile):
            yield outcome
        elif outcome.source.folder:
            folder = outcome.source.folder
            inputs[folder] -= 1
            # Nobody expects a checkout's source code and data to be scanned.
            if not outcome.source.in_checkout or outcome.cause in (CheckoutPageError, SpecialFileError):
                skipped.setdefault(folder, []).append(_drop_needless_advice(outcome, lists))
    for folder, files in skipped.items():
        report = report_on_folder(folder, inputs[folder], files)
        if report:
            notes[Path(folder)].append(report)
    yield from map(_join, notes.values())


def _drop_needless_advice(file: SkippedFile, lists: Sequence[str]) -> SkippedFile:
    """Do not advise `--intel` for a list that was given with it, under whichever path."""
    if file.cause is IndicatorListError:
        path = Path(os.path.realpath(file.source.name))
        if any(path.is_relative_to(os.path.realpath(given)) for given in lists):
            return file._replace(cause=UnwantedInputError, message="is a list")
    return file


def _join(reports: list[InputReport]) -> InputReport:
    """Make one report of several on the same folder. The last has the counts of its files."""
    return replace(
        reports[-1],
        status=next((report.status for report in reports if report.status != "ok"), "ok"),
        message="; ".join(report.message for report in reports if report.message),
        dropped=dict(sum((Counter(report.dropped) for report in reports), Counter[str]())),
    )
