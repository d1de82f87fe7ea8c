"""Bytes from a file or standard input, decompressed, with a look ahead for recognising them."""

import os
import re
import sys
import tempfile
from codecs import BOM_UTF8
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO

import webencodings

from threatsift._util.threads import run_ahead
from threatsift.errors import InputError
from threatsift.inputs.containers.compression import MAGIC_BYTES, decompress_pieces, find_compression
from threatsift.inputs.containers.limits import Layer

STDIN = "-"
CHUNK_BYTES = 4 << 20
# How much of a text is looked at to recognise it.
HEAD_BYTES = 256 << 10
_ESCAPE = re.compile(r"\\\\|\\ud[89ab]..\\ud[c-f]..|(?P<half>\\ud[89a-f][0-9a-f]{2})", re.IGNORECASE)


class Stream:
    """A source of byte pieces. An error is raised only once everything before it was handed out."""

    def __init__(self, pieces: Iterator[bytes], path: Path | None = None, layer: Layer | None = None) -> None:
        self._pieces = pieces
        self._ahead = b""
        self._error: InputError | None = None
        # Set when the bytes are exactly those of a file, for readers that need to seek.
        self.path = path
        self.layer = layer or Layer()

    def peek(self, size: int) -> bytes:
        """Return the next `size` bytes, or all that are left, without consuming them."""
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
        """Return whatever is at hand, and at least this much unless the stream ends. It is empty at the end."""
        self.peek(at_least)
        data, self._ahead = self._ahead, b""
        return data

    def skip(self, size: int) -> None:
        """Consume this many bytes."""
        self.peek(size)
        self._ahead = self._ahead[size:]

    def skip_zeros(self) -> None:
        """Consume the zero bytes that come next."""
        while self.peek(1) == b"\0":
            self._ahead, self.path = self._ahead.lstrip(b"\0"), None

    def raise_damage(self) -> None:
        """Raise the error that looking ahead has met, if there was one."""
        if self._error:
            raise self._error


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
        stream = unpack(Stream(read_pieces(file, on_bytes), path))
        if stream.path or not path or os.fstat(file.fileno()).st_size < CHUNK_BYTES:
            yield stream
            return
        # Decompressing a large file takes longer than decoding it, so it gets a thread of its own.
        with closing(run_ahead(iter(partial(stream.read, CHUNK_BYTES), b""))) as pieces:
            yield Stream(pieces, layer=stream.layer)


def read_pieces(file: BinaryIO, on_bytes: Callable[[int], None] = lambda count: None) -> Iterator[bytes]:
    """Yield a file's bytes piece by piece, and tell `on_bytes` the size of each."""
    try:
        while piece := file.read(CHUNK_BYTES):
            on_bytes(len(piece))
            yield piece
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror or error}") from None


def unpack(stream: Stream) -> Stream:
    """Return the stream without its layers of compression."""
    while compression := find_compression(stream.peek(MAGIC_BYTES)):
        inner = stream.layer.descend()
        stream = Stream(
            inner.limit_expansion(decompress_pieces(iter(stream.read, b""), compression, stream.layer)), layer=inner
        )
    return stream


def convert_to_utf8(stream: Stream) -> Stream:
    """Return the text without its byte-order mark. UTF-8 is passed on as it is, and only UTF-16 is converted."""
    start, encoding = webencodings.decode(stream.peek(3), webencodings.UTF8)
    if encoding.name != "utf-8":
        texts, _ = webencodings.iter_decode(iter(stream.read, b""), encoding)
        return Stream((text.encode() for text in texts), layer=stream.layer)
    if not start:  # the three bytes were the mark
        stream.skip(3)
    return stream


def drop_inner_marks(stream: Stream) -> Stream:
    """Return UTF-8 text without the byte-order marks that joined files and syslog messages leave inside it."""

    def read() -> Iterator[bytes]:
        while piece := stream.read():
            while piece.endswith((BOM_UTF8[:1], BOM_UTF8[:2])) and stream.peek(1):
                piece += stream.read()
            # A search for one byte is much the faster, so it goes first.
            yield piece.replace(BOM_UTF8, b"") if BOM_UTF8[:1] in piece else piece

    return Stream(read(), layer=stream.layer)


def mend_json_escapes(text: str) -> str:
    """Replace each escape that spells half a surrogate pair, so that whatever the JSON holds is valid text."""
    return _ESCAPE.sub(lambda escape: r"\ufffd" if escape["half"] else escape[0], text) if "\\u" in text else text


def open_as_file(stream: Stream, resources: ExitStack) -> Path:
    """Return a file with the stream's bytes, for formats that are read from their end. It may be a temporary one."""
    if stream.path:
        return stream.path
    path = Path(resources.enter_context(tempfile.TemporaryDirectory())) / "input"
    try:
        with path.open("wb") as file:
            file.writelines(iter(stream.read, b""))
    except OSError as error:
        raise InputError(f"cannot be copied to a temporary file: {error.strerror}") from None
    return path
