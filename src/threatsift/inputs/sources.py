"""From the paths that the user named to the list of things to read."""

# os.path never raises on an odd name, and is several times as fast as Path over a large folder.
# ruff: noqa: PTH110, PTH112, PTH113, PTH116, PTH118, PTH202

import os
import re
import stat
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from threatsift.inputs.streams import STDIN

# A file with such a name is meant to be read, so failing to is an error even inside a folder.
_PROMISING_SUFFIXES = {".pcap", ".pcapng", ".cap", ".binetflow", ".patch", ".diff", ".warc", ".html", ".htm"}
_URL_START = re.compile(r"[a-z][a-z0-9+*_]{1,15}\[?:\]?//", re.I)


@dataclass(frozen=True)
class Source:
    """A path as given, or as found under the `folder` that was given."""

    name: str
    folder: str | None = None
    # What a relative name starts from, for a process that runs elsewhere.
    directory: str = ""

    @property
    def path(self) -> str:
        return self.name if self.name == STDIN else os.path.join(self.directory, self.name)

    @property
    def must_be_read(self) -> bool:
        return self.folder is None or bool(_PROMISING_SUFFIXES.intersection(Path(self.name.lower()).suffixes))

    @property
    def is_url(self) -> bool:
        return self.folder is None and bool(_URL_START.match(self.name))

    @property
    def is_small(self) -> bool:
        """Too small for a thread or a task of its own to pay."""
        return self.size is not None and self.size < 1 << 19

    @cached_property
    def size(self) -> int | None:
        """None for what is not a regular file."""
        return os.path.getsize(self.path) if self.name != STDIN and os.path.isfile(self.path) else None


def is_repository(name: str) -> bool:
    def has(*parts: str) -> bool:
        return all(os.path.exists(Path(name, part)) for part in parts)

    return name != STDIN and os.path.isdir(name) and (has(".git") or has("HEAD", "objects", "refs"))


def is_folder(name: str) -> bool:
    """Whether it is walked. A repository is one input."""
    return name != STDIN and os.path.isdir(name) and not is_repository(name)


def expand(names: Iterable[str]) -> Iterator[Source]:
    for name in dict.fromkeys(names):
        if is_folder(name):
            yield from (Source(path, name) for path in _walk(name))
        else:
            yield Source(name)


def _walk(top: str) -> Iterator[str]:
    """Regular files in name order. Links are followed, but nothing is visited twice."""
    seen: set[tuple[int, int]] = set()
    pending = [top]
    while pending:
        path = pending.pop()
        try:
            status = os.stat(path)
            if (status.st_dev, status.st_ino) in seen:
                continue
            seen.add((status.st_dev, status.st_ino))
            if is_folder(path):
                with os.scandir(path) as entries:
                    pending += sorted((entry.path for entry in entries), reverse=True)
            elif stat.S_ISREG(status.st_mode) or stat.S_ISDIR(status.st_mode):
                yield path
        except OSError:
            yield path  # opening it fails again, and that is reported like any unreadable input
