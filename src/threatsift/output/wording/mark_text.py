"""Marks in words."""

import json
from collections.abc import Sequence
from typing import TextIO

from threatsift._util.phrases import defang_host_in, quote
from threatsift.errors import UsageError
from threatsift.output.safe_text import defang
from threatsift.records.marks import ANY, Mark


def write_marks(marks: Sequence[Mark], format: str, stream: TextIO) -> None:
    """Write a line for each mark, as a record or for people."""
    if format == "jsonl":
        lines = [json.dumps(mark.to_record()) for mark in marks]
    elif format == "table":
        lines = [f"{mark.made:%Y-%m-%d}  {describe_mark(mark)}" for mark in marks] or ["No marks."]
    else:
        raise UsageError("marks are listed with --format table or jsonl")
    stream.writelines(f"{line}\n" for line in lines)


def describe_mark(mark: Mark) -> str:
    """Return a sentence that says what was marked, and what follows from that."""
    scope = mark.scope
    if scope.is_item:
        what = scope.host
    else:
        what = f"{scope.kind} of {'any host' if scope.host == ANY else scope.host}"
        if scope.has_peer:
            what += f" with {defang_host_in(scope.peer)}"
        else:
            what += " with any peer" if scope.peer == ANY else f" on {scope.peer}"
    text = f"Took back the mark on {what}" if mark.decision == "open" else f"Marked {mark.decision}: {what}"
    if mark.note:
        text += f" ({quote(mark.note)})"
    if mark.until:
        text += f", until {mark.until:%Y-%m-%d %H:%M %Z}"
    if mark.has_expired:
        text += ". That time has passed, so the mark has no effect"
    elif mark.decision == "benign" and not mark.silences:
        text += ". It still alerts: take the indicator off its list, or put it on an allow-list"
    return defang(f"{text}.")
