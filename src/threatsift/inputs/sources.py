"""From the paths that the user named to the list of things to read."""

# os.path never raises on an odd name, and is several times as fast as Path over a large folder.
# ruff: noqa: PTH110, PTH112, PTH113, PTH114, PTH116, PTH118, PTH120, PTH123, PTH202, PTH204

import os
import re
import stat
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from pathlib import Path

from threatsift.errors import InputError, UnwantedInputError
from threatsift.inputs.containers.limits import Layer
from threatsift.inputs.lookalikes import has_input_name, has_traffic_name, is_page_or_mail, may_hold_traffic
from threatsift.inputs.streams import STDIN, Stream, open_stream, unpack

_URL_START = re.compile(r"[a-z][a-z0-9+*_]{1,15}\[?:\]?//", re.I)
# Without a scheme, only these are not taken for a missing file.
_HOST_START = re.compile(r"www\.|[\w.-]+\s?[\[({](\.|dot)[\])}]", re.I)
_GLANCE_BYTES = 8192


class SpecialFileError(UnwantedInputError):
    """A folder holds a pipe, a socket or a device, on which a scan might wait for ever."""


class OwnFileError(UnwantedInputError):
    """A file in a git checkout holds no traffic, and so belongs to the repository's own code or data."""


class CheckoutPageError(OwnFileError):
    """A git checkout holds a page or a message, which may be the project's own template or test."""

    def __init__(self, message: str = "is a page or a message in a git checkout; name it to scan it") -> None:
        super().__init__(message)


@dataclass(frozen=True, eq=False)
class Content:
    """The bytes of a source that is no file: a member of an archive, or something in memory."""

    pieces: Callable[[], Iterator[bytes]]
    size: int | None = None
    layer: Layer = field(default_factory=Layer)
    is_repeatable: bool = False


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
    # Why it must not be opened, if that was clear when it was found.
    refusal: InputError | None = None

    def open(self, on_bytes: Callable[[int], None] = lambda count: None) -> AbstractContextManager[Stream]:
        """Open its bytes, without their compression."""
        if self.refusal:
            raise self.refusal
        if self.content:
            return nullcontext(unpack(Stream(self.content.pieces(), layer=self.content.layer)))
        return open_stream(self.path, on_bytes)

    def find_date(self) -> float | None:
        """Return when the file was last written, or for a member when its archive was. A pipe has no date."""
        path = os.path.join(self.working_directory, self.name.partition("!")[0]) if self.content else self.path
        return os.path.getmtime(path) if os.path.isfile(path) else None

    def make_member(self, name: str, size: int, pieces: Callable[[], Iterator[bytes]], layer: Layer) -> "Source":
        """Make the source for a member of this archive."""
        content = Content(lambda: layer.limit_expansion(pieces()), size, layer)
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
        """Tell whether it is an error if it cannot be read, because the user named it or its name is an input's."""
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
        """Tell whether it can be opened again, and by another process."""
        return not self.content and self.size is not None

    @property
    def can_be_reopened(self) -> bool:
        return self.content.is_repeatable if self.content else self.is_file

    @property
    def is_small(self) -> bool:
        """Tell whether it is too small for a thread or a task of its own to pay."""
        return self.size is not None and self.size < 1 << 19

    @cached_property
    def size(self) -> int | None:
        """The number of bytes to read, or None if that is not known beforehand."""
        if self.refusal:
            return 0
        if self.content:
            return self.content.size
        is_file = self.name != STDIN and os.path.isfile(self.path) and not _is_git_link(self.path)
        return os.path.getsize(self.path) if is_file else None


def is_repository(name: str) -> bool:
    """Tell whether the path is a git checkout or a bare repository."""

    def has(*parts: str) -> bool:
        return all(os.path.exists(Path(name, part)) for part in parts)

    if name == STDIN or not os.path.isdir(name):
        return _is_git_link(name)
    # `git init` among other files does not make them a history.
    return not _is_unborn(os.path.join(name, ".git")) if has(".git") else has("HEAD", "objects", "refs")


def _is_git_link(name: str) -> bool:
    """Tell whether it is the file `.git` of a worktree or a submodule, which says where the repository is."""
    if os.path.basename(name) == ".git" and os.path.isfile(name):  # noqa: PTH119
        with suppress(OSError), open(name, "rb") as file:
            return file.read(8) == b"gitdir: "
    return False


def _is_unborn(git_folder: str) -> bool:
    """Tell whether it is a `.git` that has no commits, and other files beside it."""
    folder, head = Path(git_folder), Path(git_folder, "HEAD")
    with suppress(OSError):
        if folder.name == ".git" and head.is_file() and head.read_bytes().startswith(b"ref: "):
            refs = chain([folder / "packed-refs"], folder.glob("reftable/*"), folder.glob("refs/**/*"))
            return not any(map(Path.is_file, refs)) and any(each != folder for each in folder.parent.iterdir())
    return False


def is_folder(name: str) -> bool:
    """Tell whether the path is a folder to walk. A repository is not, since it is one input."""
    return name != STDIN and os.path.isdir(name) and not is_repository(name)


def expand(names: Iterable[str | Source]) -> Iterator[Source]:
    """Yield the sources that these names stand for. A checkout is followed by those of its files that may be inputs."""
    for name in dict.fromkeys(names):
        if isinstance(name, Source):
            yield name
            continue
        for source in _walk(name) if is_folder(name) else [Source(name)]:
            yield source
            if source.size is None and source.is_repository and os.path.exists(os.path.join(source.name, ".git")):
                yield from _walk_checkout(source.name, name)


def _walk_checkout(top: str, folder: str) -> Iterator[Source]:
    """Yield the working files that may hold traffic, and with a refusal those that are inputs but are not read."""
    unlisted: list[OSError] = []
    for directory, folders, files in os.walk(top, onerror=unlisted.append):
        folders[:] = sorted(name for name in folders if name != ".git")
        for path in (os.path.join(directory, file) for file in sorted(files)):
            source, head = Source(path, folder, in_checkout=True), b""
            with suppress(OSError):  # the name may still show that it had to be read
                if not stat.S_ISREG(os.lstat(path).st_mode):
                    refusal = _refuse_in_checkout(path, top)
                    if refusal:
                        yield replace(source, refusal=refusal)
                    continue
                with open(path, "rb") as file:
                    head = file.read(_GLANCE_BYTES)
            if is_page_or_mail(path, head):
                yield replace(source, refusal=CheckoutPageError())
            elif may_hold_traffic(path, head):
                yield source
    for error in unlisted:
        yield Source(error.filename, folder, refusal=InputError(f"cannot be listed: {error.strerror}"))


def _refuse_in_checkout(path: str, top: str) -> InputError | None:
    """Say why a link or a pipe that is named like traffic is not read. The repository's author chose where it leads."""
    if not os.path.islink(path):
        return _refuse_special_file(path)
    target, checkout = Path(os.path.realpath(path)), Path(os.path.realpath(top))
    is_walked = target.is_relative_to(checkout) and not target.is_relative_to(checkout / ".git") and target.is_file()
    if is_walked or not has_traffic_name(path):
        return None
    return InputError("is a link in a git checkout, which is not followed; name it to scan it")


def _refuse_special_file(path: str) -> InputError:
    """Say why a pipe is not read. That is an error if it is named like traffic, and otherwise it is passed over."""
    error = InputError if has_traffic_name(path) else SpecialFileError
    return error("is a pipe, socket or device, which is not read in a folder; name it to scan it")


def _walk(top: str) -> Iterator[Source]:
    """Yield a folder's files and repositories in the order of their names. Links are followed, but only once."""
    seen: set[tuple[int, int]] = set()
    pending = [top]
    while pending:
        path = pending.pop()
        try:
            status = os.stat(path)
            if (status.st_dev, status.st_ino) in seen:
                continue
            seen.add((status.st_dev, status.st_ino))
            if stat.S_ISREG(status.st_mode):
                yield Source(path, top)
            elif not stat.S_ISDIR(status.st_mode):
                yield Source(path, top, refusal=_refuse_special_file(path))
            elif is_folder(path):
                with os.scandir(path) as entries:
                    pending += sorted((entry.path for entry in entries), reverse=True)
            elif not _is_unborn(path):
                yield Source(path, top)
        except OSError:
            yield Source(path, top)  # opening it fails again, and that is reported like any unreadable input
