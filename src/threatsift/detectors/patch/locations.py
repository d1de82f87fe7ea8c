"""Where a diff changes something."""

import codecs
import re
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from typing import Any

import numpy as np

from threatsift.detectors.patch.model.paths import SOURCE, find_file_role

_MOST_LOCATIONS, _MOST_FILES = 10, 500
_FIRST_HUNK = re.compile(
    rb"^--- (?P<old>[^\t\r\n]++).*\n\+\+\+ (?P<new>[^\t\r\n]++).*\n"
    rb"@@ -\S+ \+(?P<line>\d{1,9}).*\n(?P<context>(?:(?: .*|\r?)\n)*+)",
    re.M,
)


@lru_cache(1 << 16)
def get_role(path: bytes) -> int:
    """Return what a file is for, as a position in `FILE_ROLES`."""
    return int(find_file_role(np.frombuffer(path, np.uint8))[0])


def is_source(path: bytes) -> bool:
    """Say whether a file is source code, and no test or document."""
    return get_role(path) == SOURCE


def list_locations(diff: bytes) -> list[dict[str, Any]]:
    """Return each file's first changed line, as numbered after the change. Source files come first."""
    found = [
        (
            _unquote(hunk["old" if hunk["new"] == b"/dev/null" else "new"]),
            int(hunk["line"]) + hunk["context"].count(b"\n"),
        )
        for hunk in islice(_FIRST_HUNK.finditer(diff), _MOST_FILES)
    ]
    found.sort(key=lambda each: not is_source(each[0]))
    return [{"path": path.decode(errors="replace"), "line": max(line, 1)} for path, line in found[:_MOST_LOCATIONS]]


def _unquote(name: bytes) -> bytes:
    if name.startswith(b'"'):  # git quotes unusual names as C does
        with suppress(ValueError):
            name = codecs.decode(name[1:-1], "unicode_escape").encode("latin-1")
    return re.sub(rb"^[ab]/", b"", name)[:1000]
