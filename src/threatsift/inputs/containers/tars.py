"""Tar archives, read once from start to end."""

import tarfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import IO, Self, cast

from threatsift.errors import InputError
from threatsift.inputs.containers.interface import Container, Member
from threatsift.inputs.streams import CHUNK_BYTES, Stream


class Tar(Container):
    format = "tar"

    def members(self) -> Iterator[Member | None]:
        file = cast(IO[bytes], _ForwardFile(self._stream))
        # Archives that were joined with `cat` have zeros between them.
        with _explained(), tarfile.TarFile(fileobj=file, tarinfo=_Header, ignore_zeros=True, errors="replace") as tar:
            end = 0
            while header := tar.next():
                end = tar.offset
                yield Member(header.name, header.size, partial(_content, tar, header)) if header.isfile() else None
            if file.tell() <= end:
                raise tarfile.ReadError("it has no end mark")


def _content(tar: tarfile.TarFile, header: tarfile.TarInfo) -> Iterator[bytes]:
    with _explained(), cast(IO[bytes], tar.extractfile(header)) as file:
        yield from iter(partial(file.read, min(header.size, CHUNK_BYTES)), b"")


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except (tarfile.TarError, ValueError, IndexError, RecursionError) as error:
        raise InputError(f"the tar archive is truncated or corrupt ({error})") from None


class _Header(tarfile.TarInfo):
    @classmethod
    def fromtarfile(cls, tar: tarfile.TarFile) -> Self:
        """The library would pass over a damaged header, and so over its member, in silence."""
        try:
            return super().fromtarfile(tar)
        except (tarfile.InvalidHeaderError, tarfile.TruncatedHeaderError) as error:  # type: ignore[attr-defined]
            raise tarfile.ReadError(error) from None


class _ForwardFile:
    """The file that the library reads. Its own mode for streams copies each byte several times."""

    def __init__(self, stream: Stream) -> None:
        self._stream, self._piece, self._position = stream, memoryview(b""), 0

    def read(self, size: int) -> bytes:
        if not 0 <= size <= CHUNK_BYTES:
            raise tarfile.ReadError("a header is endless")
        return b"".join(self._taken(size))

    def seek(self, position: int) -> None:
        if position < self._position:
            raise tarfile.ReadError("a header points backwards")
        for _ in self._taken(position - self._position):
            pass

    def tell(self) -> int:
        return self._position

    def seekable(self) -> bool:
        return True

    def _taken(self, size: int) -> Iterator[memoryview]:
        while size and (piece := self._piece or memoryview(self._stream.read())):
            part, self._piece = piece[:size], piece[size:]
            size, self._position = size - len(part), self._position + len(part)
            self._stream.layer.count_used(len(part))
            yield part
