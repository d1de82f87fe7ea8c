"""Bytes from a file or standard input, decompressed, with a look ahead for recognising them."""

import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from threatsift.errors import InputError

STDIN = "-"
CHUNK_BYTES = 4 << 20
# How much of a text is looked at to recognise it.
HEAD_BYTES = 256 << 10

# Real captures and logs compress at most about 100 to 1.
MAX_COMPRESSION_RATIO = 500
_ANY_RATIO_BELOW_BYTES = 256 << 20
# zstd cannot be told to stop at a size, so it is fed pieces that can grow to at most 64 MB.
_ZSTD_PIECE_BYTES = 2048


class Stream:
    """A source of byte pieces. An error is raised only once everything before it was handed out."""

    def __init__(self, pieces: Iterator[bytes], path: Path | None = None) -> None:
        self._pieces = pieces
        self._ahead = b""
        self._error: InputError | None = None
        # Set when the bytes are exactly those of a file, for readers that need to seek.
        self.path = path

    def peek(self, size: int) -> bytes:
        """The next `size` bytes, or all that are left, without consuming them."""
        pieces, length = [self._ahead] if self._ahead else [], len(self._ahead)
        while length < size and self._error is None:
            try:
                pieces.append(next(self._pieces))
            except StopIteration:
                break
            except InputError as error:
                self._error = error
                break
            length += len(pieces[-1])
        self._ahead = b"".join(pieces)
        if self._error and not self._ahead:
            raise self._error
        return self._ahead[:size]

    def read(self, at_least: int = 1) -> bytes:
        """Whatever is at hand, and at least this much unless the stream ends. Empty at the end."""
        self.peek(at_least)
        data, self._ahead = self._ahead, b""
        return data

    def skip(self, size: int) -> None:
        self.peek(size)
        self._ahead = self._ahead[size:]


@contextmanager
def open_stream(source: str | int, on_bytes: Callable[[int], None] = lambda count: None) -> Iterator[Stream]:
    """Open a path, a file descriptor or `-`. `on_bytes` hears of every piece read, before decompression."""
    try:
        source = 0 if source == STDIN else source
        file = open(source, "rb", 0, closefd=isinstance(source, str))  # noqa: SIM115
    except OSError as error:
        raise InputError(f"cannot be opened: {error.strerror}") from None
    with file:
        path = Path(source) if isinstance(source, str) and Path(source).is_file() else None
        if path is None and sys.platform == "linux":
            import fcntl

            with suppress(OSError):  # a wider pipe brings fewer and larger batches
                fcntl.fcntl(file, fcntl.F_SETPIPE_SZ, 1 << 20)
        stream = Stream(_read_pieces(file, on_bytes), path)
        magic = stream.peek(4)
        if magic[:2] == b"\x1f\x8b":
            stream = Stream(_within_ratio(stream, _gunzip))
        elif magic == b"\x28\xb5\x2f\xfd" or (magic[1:] == b"\x2a\x4d\x18" and magic[0] >> 4 == 5):
            stream = Stream(_within_ratio(stream, _unzstd))
        yield stream


def _read_pieces(file: BinaryIO, on_bytes: Callable[[int], None]) -> Iterator[bytes]:
    try:
        while piece := file.read(CHUNK_BYTES):
            on_bytes(len(piece))
            yield piece
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}") from None


def _within_ratio(compressed: Stream, decompress: Callable[[Stream], Iterator[tuple[int, bytes]]]) -> Iterator[bytes]:
    consumed = produced = 0
    for used, piece in decompress(compressed):
        consumed, produced = consumed + used, produced + len(piece)
        if produced > max(_ANY_RATIO_BELOW_BYTES, MAX_COMPRESSION_RATIO * consumed):
            raise InputError(
                f"expands more than {MAX_COMPRESSION_RATIO} times, like a decompression bomb; "
                "if it is genuine, decompress it first"
            )
        if piece:
            yield piece


def _gunzip(compressed: Stream) -> Iterator[tuple[int, bytes]]:
    member = zlib.decompressobj(wbits=31)
    for data in _slices(compressed, 64 << 10):
        while data:
            if member.eof:  # files joined with `cat` hold several members, and tapes pad with zeros
                data = data.lstrip(b"\0")
                if not data:
                    break
                member = zlib.decompressobj(wbits=31)
            try:
                piece = member.decompress(data)
            except zlib.error as error:
                raise InputError(f"the gzip data is corrupt ({str(error).rpartition(': ')[2]})") from None
            yield len(data) - len(member.unused_data), piece
            data = member.unused_data
    if not member.eof:
        raise InputError("truncated: the gzip data ends early")


def _unzstd(compressed: Stream) -> Iterator[tuple[int, bytes]]:
    import zstandard

    context = zstandard.ZstdDecompressor(max_window_size=1 << 27)
    frame = context.decompressobj()
    for data in _slices(compressed, _ZSTD_PIECE_BYTES):
        while data:
            if frame.eof:
                frame = context.decompressobj()
            try:
                piece = frame.decompress(data)
            except zstandard.ZstdError as error:
                raise InputError(f"the zstd data is corrupt ({str(error).rpartition(': ')[2]})") from None
            rest = frame.unused_data if frame.eof else b""
            yield len(data) - len(rest), piece
            data = rest
    if not frame.eof:
        raise InputError("truncated: the zstd data ends early")


def _slices(stream: Stream, size: int) -> Iterator[bytes]:
    while data := stream.read():
        for start in range(0, len(data), size):
            yield data[start : start + size]
