"""The files in an attached archive, through the readers that open archives on disk."""

import binascii
import re
from collections.abc import Iterator
from contextlib import ExitStack

from threatsift.errors import InputError
from threatsift.inputs.containers.compression import MAGIC_BYTES, find_compression
from threatsift.inputs.lookalikes import is_tar
from threatsift.inputs.mail.limits import MAX_MESSAGE_BYTES, Budget, LimitError
from threatsift.inputs.sources import Source
from threatsift.inputs.streams import Stream, unpack

_ZIP, _END_OF_ZIP = b"PK\x03\x04", b"PK\x05\x06"
_GZIP_NAME = re.compile(rb"\x1f\x8b\x08[\x08\x09\x18\x19].{6}([^\0]{1,1000})\0", re.S)
_UUENCODED = re.compile(r"^begin [0-7]{3,4} ([^\r\n]{1,200})\r?\n((?:[ -`]{1,62}\r?\n)++)end\b", re.M)


def is_archive(data: bytes, name: str) -> bool:
    """Return whether a file is a zip or tar archive, or is compressed."""
    is_zip = data.startswith(_ZIP) or is_called_zip(data, name)
    return is_zip or is_tar(data) or bool(find_compression(data[:MAGIC_BYTES]))


def is_called_zip(data: bytes, name: str) -> bool:
    """Return whether a file has a zip's name and end. Programs read a zip from its end, whatever comes before."""
    return name.lower().endswith(".zip") and _END_OF_ZIP in data[-66_000:]


def find_uuencoded(text: str) -> Iterator[tuple[str, bytes]]:
    """Yield the name and the bytes of each file that is uuencoded in a text. Outlook shows these as attachments."""
    for name, lines in _UUENCODED.findall(text) if "begin " in text else ():
        try:
            yield name, b"".join(map(binascii.a2b_uu, lines.splitlines()))
        except binascii.Error:
            raise InputError("has a uuencoded file that is damaged") from None


def unpack_files(data: bytes, budget: Budget) -> Iterator[tuple[str, bytes | InputError]]:
    """Yield each file's name, and its bytes or why they cannot be had. What is only compressed has no name.

    An Office document is a zip archive too, and raises an `UnknownFormatError`.
    """
    from threatsift.inputs.containers.tars import Tar
    from threatsift.inputs.containers.zips import Zip

    stream = Stream(iter([data]))
    with ExitStack() as resources:
        if find_compression(data[:MAGIC_BYTES]):
            content = _join_pieces(iter(unpack(stream).read, b""), budget)
            yield "", content
            # Programs on Windows unpack it under the name that its header gives.
            if named := _GZIP_NAME.match(data):
                yield named[1].decode("latin-1")[-200:], content
            return
        archive = Tar(stream, Source("")) if is_tar(data) else Zip(stream, Source(""), resources, links_are_files=True)
        # Of two archives that were joined, some programs show the first and others the last.
        if isinstance(archive, Zip) and archive.start:
            budget.spend("unpacked bytes", archive.start)
            yield "", data[: archive.start]
        for member in archive.list_members():
            budget.spend("parts")
            if member:
                content = _join_pieces(member.content(), budget)
                is_macos_metadata = isinstance(content, bytes) and content.startswith(b"\x00\x05\x16\x07")
                if not (is_macos_metadata and member.name.startswith("__MACOSX/")):
                    yield member.name[-200:], content


def _join_pieces(pieces: Iterator[bytes], budget: Budget) -> bytes | InputError:
    data = bytearray()
    try:
        for piece in pieces:
            budget.spend("unpacked bytes", len(piece))
            data += piece
            if len(data) > MAX_MESSAGE_BYTES:
                return InputError(f"is larger than {MAX_MESSAGE_BYTES >> 20} MB")
    except LimitError:
        raise
    except InputError as error:
        return error
    return bytes(data)
