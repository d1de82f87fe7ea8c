"""Tar archives, read once from start to end."""

import re
import tarfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import IO, Any, Self, cast

from threatsift.errors import InputError
from threatsift.inputs.containers.interface import Container, Member
from threatsift.inputs.streams import CHUNK_BYTES, Stream

# For all that describes one member: its long name, its pax records and its map of holes.
_MAX_HEADER_BYTES = 1 << 20
_PAX_TYPES = (tarfile.XHDTYPE, tarfile.XGLTYPE, tarfile.SOLARIS_XHDTYPE)
_PAX_START, _LONG_NUMBER = re.compile(rb"(\d{1,9}) [^=]++="), re.compile(rb"(?<!\d)\d{256}")


class Tar(Container):
    """The reader of a tar archive."""

    format = "tar"

    def list_members(self) -> Iterator[Member | None]:
        file: Any = _ForwardFile(self._stream)
        # Archives that were joined with `cat` have zeros between them.
        with (
            _explain_errors(),
            tarfile.TarFile(fileobj=file, tarinfo=_Header, ignore_zeros=True, errors="replace") as tar,
        ):
            end = 0
            while header := tar.next():
                end = tar.offset
                tar.members.clear()  # type: ignore[attr-defined]
                # The library lets a sparse file's stand-in path, which tar cuts short, replace its name.
                name = header.pax_headers.get("GNU.sparse.name", header.name)
                yield Member(name, header.size, partial(_read_content, tar, header)) if header.isfile() else None
            if file.tell() <= end:
                raise tarfile.ReadError("it has no end mark")


def _read_content(tar: tarfile.TarFile, header: tarfile.TarInfo) -> Iterator[bytes]:
    with _explain_errors(), cast(IO[bytes], tar.extractfile(header)) as file:
        yield from iter(partial(file.read, min(header.size, CHUNK_BYTES)), b"")


@contextmanager
def _explain_errors() -> Iterator[None]:
    try:
        yield
    except (tarfile.TarError, ValueError, IndexError, RecursionError) as error:
        raise InputError(f"the tar archive is truncated or corrupt ({error})") from None


class _Header(tarfile.TarInfo):
    @classmethod
    def fromtarfile(cls, tar: tarfile.TarFile) -> Self:
        """Read a header, and raise if it is damaged. The library would pass over its member in silence."""
        try:
            return super().fromtarfile(tar)
        except (tarfile.InvalidHeaderError, tarfile.TruncatedHeaderError) as error:  # type: ignore[attr-defined]
            raise tarfile.ReadError(error) from None

    def _proc_member(self, tar: Any) -> Any:
        """Read what follows a header, within the limit on headers. The library calls this hook."""
        file = tar.fileobj
        is_first = file.headers_from is None
        file.headers_from = file.tell() if is_first else file.headers_from
        file.is_at_pax = self.type in _PAX_TYPES
        tar.pax_headers.clear()  # global records hold nothing of use, and would be copied for every member
        try:
            return super()._proc_member(tar)  # type: ignore[misc]
        finally:
            file.headers_from = None if is_first else file.headers_from


def _check_pax(data: bytes) -> bytes:
    """Refuse pax records that are malformed.

    Before Python 3.11.10 and 3.12.6, overlapping records and long numbers take quadratic memory and time.
    """
    at = 0
    while start := _PAX_START.match(data, at):
        at += int(start[1])
        if at <= start.end():
            raise tarfile.ReadError("its pax records overlap")
    if data[at:].strip(b"\0") or _LONG_NUMBER.search(data):
        raise tarfile.ReadError("a pax record is malformed")
    return data


class _ForwardFile:
    """The file that the library reads. Its own mode for streams copies each byte several times."""

    def __init__(self, stream: Stream) -> None:
        self._stream, self._piece, self._position = stream, memoryview(b""), 0
        self.headers_from: int | None = None
        self.is_at_pax = False

    def read(self, size: int) -> bytes:
        room = CHUNK_BYTES if self.headers_from is None else self.headers_from + _MAX_HEADER_BYTES - self._position
        if not 0 <= size <= room:
            raise tarfile.ReadError(f"a member's headers are longer than {_MAX_HEADER_BYTES >> 20} MB")
        data, is_pax, self.is_at_pax = b"".join(self._take(size)), self.is_at_pax, False
        return _check_pax(data) if is_pax else data

    def seek(self, position: int) -> None:
        if position < self._position:
            raise tarfile.ReadError("a header points backwards")
        for _ in self._take(position - self._position):
            pass

    def tell(self) -> int:
        return self._position

    def seekable(self) -> bool:
        return True

    def _take(self, size: int) -> Iterator[memoryview]:
        while size and (piece := self._piece or memoryview(self._stream.read())):
            part, self._piece = piece[:size], piece[size:]
            size, self._position = size - len(part), self._position + len(part)
            self._stream.layer.count_used(len(part))
            yield part
