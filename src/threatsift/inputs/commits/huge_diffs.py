"""Choosing the parts of a huge diff that are judged, so that a small change inside it is still read."""

import re
from itertools import islice, pairwise

from threatsift._util.phrases import format_count

MAX_DIFF_BYTES, MAX_READ_BYTES = 200_000, 32_000_000
_MOST_FILES, _MOST_NAMED, _OPENING_BYTES = 100_000, 3, 6000
_FILE_START = re.compile(rb"\n(?:diff |Index: )")
_BARE_FILE_START = re.compile(rb"\n--- .*\n\+\+\+ ")
_PATH = re.compile(rb'^(?:diff --git .* "?b/|Index: |\+\+\+ (?:b/)?)([^\t\r\n"]+)', re.M)
_GENERATED_OR_VENDORED = re.compile(
    rb"(?:^|/)(?:vendor(?:ed)?|node_modules|(?:third|3rd)[_-]?party|external|deps|dist|generated|testdata|fixtures)/"
    rb"|(?:[.-]lock(?:\.json|\.yaml)?|\.min\.(?:js|css)|\.pb\.\w+|_pb2\.py|\.(?:map|svg|pot?|snap|sum))$",
    re.I,
)


def shorten_diff(diff: bytes) -> tuple[bytes, str]:
    """Return the part of a diff that is judged, and a phrase for what was left out, which is empty if nothing was."""
    if len(diff) <= MAX_DIFF_BYTES:
        return diff, ""
    files = _split_files(diff[:MAX_READ_BYTES])
    paths = [found[1] if (found := _PATH.search(file[:1000])) else b"an unnamed file" for file in files]
    own = [at for at, path in enumerate(paths) if not _GENERATED_OR_VENDORED.search(path)]
    kept: set[int] = set()
    room, opening = MAX_DIFF_BYTES, b""
    for at in sorted(own or range(len(files)), key=lambda at: len(files[at])):
        if len(files[at]) > room:
            # It comes last and stays short, so that it does not drown the files that are whole.
            opening = files[at][: min(room, _OPENING_BYTES) if kept else room]
            break
        kept.add(at)
        room -= len(files[at])
    left_out = sorted(set(range(len(files))) - kept, key=lambda at: -len(files[at]))
    phrases = [_name_files([paths[at] for at in left_out])] if left_out else []
    if len(diff) > MAX_READ_BYTES:
        phrases.append(f"everything after its first {MAX_READ_BYTES // 1_000_000} MB")
    return b"".join(files[at] for at in sorted(kept)) + opening, " and ".join(phrases)


def _split_files(diff: bytes) -> list[bytes]:
    marks = _FILE_START if diff.startswith((b"diff ", b"Index: ")) else _BARE_FILE_START
    starts = [found.start() + 1 for found in islice(marks.finditer(diff), _MOST_FILES)]
    return [diff[start:stop] for start, stop in pairwise([0, *starts, len(diff)])]


def _name_files(paths: list[bytes]) -> str:
    names = ", ".join(path[-100:].decode(errors="replace") for path in paths[:_MOST_NAMED])
    return f"all or most of {format_count(len(paths), 'file')} ({names}{', ...' if len(paths) > _MOST_NAMED else ''})"
