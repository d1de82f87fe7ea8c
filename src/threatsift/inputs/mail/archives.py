"""The files in an attached archive, through the readers that open archives on disk."""

from collections.abc import Iterator
from contextlib import ExitStack

from threatsift.errors import InputError
from threatsift.inputs.containers.compression import MAGIC_BYTES, find_compression
from threatsift.inputs.containers.interface import Container
from threatsift.inputs.lookalikes import is_tar
from threatsift.inputs.mail.limits import MAX_MESSAGE_BYTES, Budget, LimitError
from threatsift.inputs.sources import Source
from threatsift.inputs.streams import Stream, unpack

_ZIP = b"PK\x03\x04"


def is_archive(data: bytes) -> bool:
    """Return whether these bytes are a zip or tar archive, or a compressed file."""
    return data.startswith(_ZIP) or is_tar(data) or bool(find_compression(data[:MAGIC_BYTES]))


def unpack_files(data: bytes, budget: Budget) -> Iterator[tuple[str, bytes | InputError]]:
    """Yield each file's name, and its bytes or why they cannot be had. What is only compressed has no name.

    An Office document is a zip archive too, and raises an `UnknownFormatError`.
    """
    from threatsift.inputs.containers.tars import Tar
    from threatsift.inputs.containers.zips import Zip

    stream = Stream(iter([data]))
    with ExitStack() as resources:
        if find_compression(data[:MAGIC_BYTES]):
            yield "", _join_pieces(iter(unpack(stream).read, b""), budget)
            return
        archive: Container = Zip(stream, Source(""), resources) if data.startswith(_ZIP) else Tar(stream, Source(""))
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
