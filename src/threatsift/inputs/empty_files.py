"""Files with nothing to judge in them, among others of their kind.

A saved site has a few dead pages, and a patch series has a cover letter. They are an error only if
nothing like them was judged in the same folder or archive.
"""

# os.path is several times as fast as Path over a large folder.
# ruff: noqa: PTH100, PTH120

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from threatsift.records.blocks import Record
from threatsift.records.findings import InputReport

# For each format, how the reasons start for which a record was read and found to hold nothing.
_EMPTY = {"html": ("no content",), "warc": ("no content", "redirect", "not a page", "revisit"), "patch": ("no diff",)}


def excused(records: Iterable[Record], names: Sequence[str]) -> Iterator[Record]:
    """The same records, but that reports on empty files come last, and are `ok` where others were judged."""
    named = {os.path.abspath(name) for name in names}
    judged, held = set(), []
    for record in records:
        if isinstance(record, InputReport) and record.format in _EMPTY:
            if _is_empty(record):
                held.append(record)
                continue
            if record.status != "error":
                judged.add(_group(record, named))
        yield record
    for report in held:
        yield replace(report, status="ok", message=None) if _group(report, named) in judged else report


def _is_empty(report: InputReport) -> bool:
    """Its message is then the one for nothing judged, and not one for damage."""
    reasons = _EMPTY[str(report.format)]
    is_whole = (report.message or "").startswith("nothing in it could be judged")
    return report.status == "error" and is_whole and all(reason.startswith(reasons) for reason in report.skipped)


def _group(report: InputReport, named: set[str]) -> tuple[str, bool]:
    """The input that the user named, and whether the file is a patch or pages."""
    path = os.path.abspath(report.source)
    while path not in named and (parent := os.path.dirname(path)) != path:
        path = parent
    return path if path in named else os.path.abspath(report.source.partition("!")[0]), report.format == "patch"
