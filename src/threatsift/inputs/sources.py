"""From the paths that the user named to the list of things to read."""

# os.path never raises on an odd name, and is several times as fast as Path over a large folder.
# ruff: noqa: PTH110, PTH112, PTH113, PTH116, PTH118, PTH120, PTH123, PTH202

import os
import re
import stat
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from pathlib import Path

from threatsift.inputs.containers.limits import Layer
from threatsift.inputs.lookalikes import has_input_name, may_hold_traffic
from threatsift.inputs.streams import STDIN, Stream, open_stream, unpacked

_URL_START = re.compile(r"[a-z][a-z0-9+*_]{1,15}\[?:\]?//", re.I)
# Without a scheme, only these are not taken for a missing file.
_HOST_START = re.compile(r"www\.|[\w.-]+\s?[\[({](\.|dot)[\])}]", re.I)
_GLANCE_BYTES = 8192


@dataclass(frozen=True, eq=False)
class Content:
    """The bytes of a source that is no file: a member of an archive, or something in memory."""

    pieces: Callable[[], Iterator[bytes]]
    size: int | None = None
    layer: Layer = field(default_factory=Layer)


@dataclass(frozen=True)
class Source:
    """Something to read: as it was given, or as found in `folder`, which is a given folder or an archive."""

    name: str
    folder: str | None = None
    # What a relative name starts from, for a process that runs elsewhere.
    working_directory: str = ""
    # Among a repository's working files, only traffic is read.
    in_checkout: bool = False
    content: Content | None = None
    # Whether it is known to be the only input from its directory.
    is_lone: bool = False

    def open(self, on_bytes: Callable[[int], None] = lambda count: None) -> AbstractContextManager[Stream]:
        if self.content:
            return nullcontext(unpacked(Stream(self.content.pieces(), layer=self.content.layer)))
        return open_stream(self.path, on_bytes)

    def member(self, name: str, size: int, pieces: Callable[[], Iterator[bytes]], layer: Layer) -> "Source":
        content = Content(lambda: layer.limited(pieces()), size, layer)
        return Source(f"{self.name}!{name}", self.name, in_checkout=self.in_checkout, content=content)

    @property
    def path(self) -> str:
        return self.name if self.name == STDIN else os.path.join(self.working_directory, self.name)

    @property
    def directory(self) -> str | None:
        """The directory that holds it, such as `logs`, `a.zip!logs` or `a.zip!`. None for a URL or a pipe."""
        if self.content and self.folder:
            return f"{self.folder}!{self.name[len(self.folder) + 1 :].rpartition('/')[0]}"
        return os.path.normpath(os.path.dirname(self.name)) if self.is_file else None

    @property
    def must_be_read(self) -> bool:
        return self.folder is None or has_input_name(self.name, self.in_checkout)

    @property
    def is_url(self) -> bool:
        if self.folder is not None or self.content:
            return False
        return bool(_URL_START.match(self.name) or (_HOST_START.match(self.name) and not os.path.exists(self.path)))

    @property
    def is_repository(self) -> bool:
        return not self.content and self.size is None and is_repository(self.path)

    @property
    def is_file(self) -> bool:
        """Whether it can be opened again, and by another process."""
        return not self.content and self.size is not None

    @property
    def is_small(self) -> bool:
        """Too small for a thread or a task of its own to pay."""
        return self.size is not None and self.size < 1 << 19

    @cached_property
    def size(self) -> int | None:
        """None for what has no size that is known beforehand."""
        if self.content:
            return self.content.size
        return os.path.getsize(self.path) if self.name != STDIN and os.path.isfile(self.path) else None


def is_repository(name: str) -> bool:
    def has(*parts: str) -> bool:
        return all(os.path.exists(Path(name, part)) for part in parts)

    if name == STDIN or not os.path.isdir(name):
        return False
    # `git init` among other files does not make them a history.
    return not _is_unborn(os.path.join(name, ".git")) if has(".git") else has("HEAD", "objects", "refs")


def _is_unborn(git_folder: str) -> bool:
    """Whether it is a `.git` that has no commits, and other files beside it."""
    folder, head = Path(git_folder), Path(git_folder, "HEAD")
    with suppress(OSError):
        if folder.name == ".git" and head.is_file() and head.read_bytes().startswith(b"ref: "):
            refs = chain([folder / "packed-refs"], folder.glob("reftable/*"), folder.glob("refs/**/*"))
            return not any(map(Path.is_file, refs)) and any(each != folder for each in folder.parent.iterdir())
    return False


def is_folder(name: str) -> bool:
    """Whether it is walked. A repository is one input."""
    return name != STDIN and os.path.isdir(name) and not is_repository(name)


def expand(names: Iterable[str | Source]) -> Iterator[Source]:
    """A repository is followed by those of its working files that may hold traffic."""
    for name in dict.fromkeys(names):
        if isinstance(name, Source):
            yield name
            continue
        for source in (Source(path, name) for path in _walk(name)) if is_folder(name) else [Source(name)]:
            yield source
            if source.size is None and source.is_repository and os.path.exists(os.path.join(source.name, ".git")):
                yield from (Source(path, name, in_checkout=True) for path in _traffic_in_checkout(source.name))


def _traffic_in_checkout(top: str) -> Iterator[str]:
    """Links are not followed, since whoever wrote the repository chose where they lead."""
    for directory, folders, files in os.walk(top):
        folders[:] = sorted(folder for folder in folders if folder != ".git")
        for path in (os.path.join(directory, file) for file in sorted(files)):
            head = b""
            with suppress(OSError):  # the name may still show that it had to be read
                if not stat.S_ISREG(os.lstat(path).st_mode):
                    continue
                with open(path, "rb") as file:
                    head = file.read(_GLANCE_BYTES)
            if may_hold_traffic(path, head):
                yield path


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
            elif stat.S_ISREG(status.st_mode) or (stat.S_ISDIR(status.st_mode) and not _is_unborn(path)):
                yield path
        except OSError:
            yield path  # opening it fails again, and that is reported like any unreadable input
