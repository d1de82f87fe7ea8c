"""Cutting a unified diff into what it does to each file."""

import re
from typing import NamedTuple

from threatsift.detectors.patch.locations import is_source

_FILE_HEADER = re.compile(rb"^--- ([^\t\r\n]++).*\n\+\+\+ ([^\t\r\n]++).*\n(?=@@ )", re.M)
_NEXT_FILE = re.compile(rb"^(?:diff|Index:) ", re.M)
_ADDED, _REMOVED, _CONTEXT = (re.compile(rb"^%s(.*)" % sign, re.M) for sign in (rb"\+", b"-", b" "))
_IDLE_LINE = re.compile(
    rb"""^\s*(?:$|/[/*]|\*(?: |/|$)|# )"""
    rb"""|(?i:version|release|timestamp|copyright)\w*(?:[\s=:("'v]|str|const)*\d[^;{]*;?$"""
)
_WORD = re.compile(rb"\w+|[<>=!]+")
_HEADING = re.compile(rb"^@@ [^@\n]* @@ (.+)", re.M)


class FileDiff(NamedTuple):
    """The hunks of one file. Lines come without their signs."""

    path: bytes
    old_path: bytes
    hunks: bytes

    @property
    def added(self) -> list[bytes]:
        return _ADDED.findall(self.hunks)

    @property
    def removed(self) -> list[bytes]:
        return _REMOVED.findall(self.hunks)

    @property
    def context(self) -> list[bytes]:
        return _CONTEXT.findall(self.hunks)

    @property
    def headings(self) -> list[bytes]:
        """The lines that git takes for the start of the function that each hunk is in."""
        return _HEADING.findall(self.hunks)


def split_diff(diff: bytes) -> list[FileDiff]:
    """Return the files whose text the diff changes. Paths lose their first folder, which is `a/` or `b/`."""
    parts = _FILE_HEADER.split(diff)
    files = []
    for old, new, hunks in zip(parts[1::3], parts[2::3], parts[3::3], strict=True):
        path, old_path = (name.strip(b'"').partition(b"/")[2] or name for name in (new, old))
        files.append(FileDiff(old_path if new == b"/dev/null" else path, old_path, _NEXT_FILE.split(hunks, 1)[0]))
    return files


def changes_code(diff: bytes) -> bool:
    """Say whether a diff changes a source file, and not only its comments or the project's version number."""
    lines = (line for file in split_diff(diff) if is_source(file.path) for line in (*file.added, *file.removed))
    return not all(_IDLE_LINE.search(line[:300]) for line in lines)


def measure_likeness(diff: bytes, other: bytes) -> float:
    """Return the share of words that two diffs have in common, or 0 if one rather takes the other back."""
    (added, removed), (other_added, other_removed) = _list_core_lines(diff), _list_core_lines(other)
    if len(added & other_removed) + len(removed & other_added) > len(added & other_added) + len(
        removed & other_removed
    ):
        return 0.0
    words, other_words = (set(_WORD.findall(b" ".join(own))) for own in (added | removed, other_added | other_removed))
    return 2 * len(words & other_words) / max(len(words) + len(other_words), 1)


def _list_core_lines(diff: bytes) -> tuple[set[bytes], set[bytes]]:
    """Return the lines that a diff adds and removes, in its source files if it changes any."""
    files = split_diff(diff)
    core = [file for file in files if is_source(file.path)] or files
    added = {line.strip() for file in core for line in file.added}
    return added, {line.strip() for file in core for line in file.removed}


def list_changed_lines(diff: bytes) -> set[bytes]:
    """Return the lines that a diff adds or removes, in its source files if it changes any."""
    return set.union(*_list_core_lines(diff))
