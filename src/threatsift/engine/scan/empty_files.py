"""Files with nothing to judge in them, among others of their kind.

A saved site has a few dead pages, and a patch series has a cover letter. They are an error only if
nothing like them was judged in the same folder or archive.
"""

# os.path is several times as fast as Path over a large folder.
# ruff: noqa: PTH100, PTH120

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from threatsift.inputs.open_source import OpenSource
from threatsift.records.blocks import Record
from threatsift.records.findings import InputReport

# For each format, how the reasons start for which a record was read and found to hold nothing.
_EMPTY = {"html": ("no content",), "warc": ("no content", "redirect", "not a page", "revisit"), "patch": ("no diff",)}


class EmptyFile(NamedTuple):
    """The report on a file that was read whole and held nothing to judge."""

    report: InputReport


def holds_nothing(opened: OpenSource, report: InputReport) -> bool:
    """Tell whether a page or a patch is an error only because all its records were empty, and has no damage."""
    if report.format not in _EMPTY or report.status != "error" or opened.error or opened.counts.damage:
        return False
    return bool(report.skipped) and all(reason.startswith(_EMPTY[report.format]) for reason in report.skipped)


def excuse_empty_files(records: Iterable[Record | EmptyFile], names: Sequence[str]) -> Iterator[Record]:
    """Yield the records, but the reports on empty files last, and as `ok` where others like them were judged."""
    named = {os.path.abspath(name) for name in names}
    judged, held = set(), []
    for record in records:
        if isinstance(record, EmptyFile):
            held.append(record.report)
            continue
        if isinstance(record, InputReport) and record.format in _EMPTY and record.status != "error":
            judged.add(_find_group(record, named))
        yield record
    for report in held:
        yield replace(report, status="ok", message=None) if _find_group(report, named) in judged else report


def _find_group(report: InputReport, named: set[str]) -> tuple[str, bool]:
    """Return the input that the user named for this file, and whether the file is a patch and not a page."""
    path = os.path.abspath(report.source)
    while path not in named and os.path.dirname(path) != path:
        path = os.path.dirname(path)
    return path if path in named else os.path.abspath(report.source.partition("!")[0]), report.format == "patch"
