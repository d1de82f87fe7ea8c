"""Zip archives, plain or under the password with which samples of malicious traffic are passed around."""

import io
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from threatsift.errors import InputError, UnknownFormatError
from threatsift.inputs.containers.interface import Container, Member
from threatsift.inputs.containers.limits import Layer
from threatsift.inputs.sources import Source
from threatsift.inputs.streams import CHUNK_BYTES, Stream, open_as_file

PASSWORD = "infected"
_AES = 99
_WORKBOOK_PARTS = {"xl/workbook.xml", "xl/workbook.bin"}
_DOCUMENT_PARTS = ({"[Content_Types].xml", "_rels/.rels"}, {"mimetype", "content.xml"})
# The library unpacks all the bzip2 or LZMA that it has read, and 50 bytes of bzip2 can hold 45 MB.
_CAREFUL_READ_BYTES = 64


class Zip(Container):
    """The reader of a zip archive.

    With `links_are_files`, an entry that is marked as a symbolic link is read like any other. Windows ignores that
    mark and unpacks the entry's content as a file.
    """

    format = "zip"

    def __init__(self, stream: Stream, source: Source, resources: ExitStack, links_are_files: bool = False) -> None:
        super().__init__(stream, source)
        self._links_are_files = links_are_files
        self._file = resources.enter_context(_CountedFile(open_as_file(stream, resources), stream.layer))
        with _explain_errors():
            self._archive = zipfile.ZipFile(self._file)
        names = set(self._archive.namelist())
        if names & _WORKBOOK_PARTS or any(parts <= names for parts in _DOCUMENT_PARTS):
            raise UnknownFormatError("is a workbook or another Office document; save the sheet as CSV")

    @property
    def start(self) -> int:
        """The number of bytes that stand before the archive in its file."""
        return max(0, min((entry.header_offset for entry in self._archive.infolist()), default=0))

    def list_members(self) -> Iterator[Member | None]:
        for index, entry in enumerate(self._archive.infolist()):
            is_link = entry.external_attr >> 28 == 0xA and not self._links_are_files
            is_file = not (entry.filename.endswith("/") or is_link)
            yield Member(entry.filename, entry.file_size, partial(self._read_content, index)) if is_file else None

    @cached_property
    def _aes_archive(self) -> Any:
        import pyzipper

        return pyzipper.AESZipFile(self._file)

    def _read_content(self, index: int) -> Iterator[bytes]:
        self._file.most_bytes = None
        with _explain_errors():
            is_aes = self._archive.infolist()[index].compress_type == _AES
            archive: Any = self._aes_archive if is_aes else self._archive
            entry = archive.infolist()[index]
            with archive.open(entry, pwd=PASSWORD.encode()) as file:
                if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                    self._file.most_bytes = _CAREFUL_READ_BYTES
                yield from iter(partial(file.read1, CHUNK_BYTES), b"")


@contextmanager
def _explain_errors() -> Iterator[None]:
    try:
        yield
    except NotImplementedError as error:
        raise InputError(f"is zipped in a way that is not read ({error}); unpack it first") from None
    except Exception as error:  # each decompressor has its own
        if isinstance(error, RuntimeError) and "password" in str(error):
            raise InputError(f"is encrypted, and not with the password `{PASSWORD}`; unpack it first") from None
        raise InputError(f"the zip archive is truncated or corrupt ({str(error)[:200] or 'it ends early'})") from None


class _CountedFile(io.BufferedReader):
    """The file that the library reads. It tells the layer how many of its bytes were used."""

    most_bytes: int | None = None

    def __init__(self, path: Path, layer: Layer) -> None:
        super().__init__(io.FileIO(path))
        self._layer, self._uncounted = layer, path.stat().st_size

    def read(self, size: int | None = -1) -> bytes:
        data = super().read(min(size, self.most_bytes) if size and self.most_bytes else size)
        # The members of a bomb may all point to the same bytes, which must not earn room again.
        counted = min(len(data), self._uncounted)
        self._uncounted -= counted
        self._layer.count_used(counted)
        return data
