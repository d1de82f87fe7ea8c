"""gzip, zstd, bzip2 and xz, in pieces of bounded size."""

import bz2
import lzma
import re
import zlib
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple

from threatsift.errors import InputError
from threatsift.inputs.containers.limits import Layer

MAGIC_BYTES = 10
_PIECE_BYTES = 4 << 20
_MAX_WINDOW_BYTES = 128 << 20


class Compression(NamedTuple):
    """One kind of compression: how its data begins, and what decompresses it."""

    name: str
    magic: bytes
    decompressor: Callable[[], Any]
    # zlib and zstd are fed slices that can grow to at most 64 MB. The others can be told to stop at a size.
    slice_bytes: int = 64 << 10


def _make_zstd_decompressor() -> Any:
    import zstandard

    return zstandard.ZstdDecompressor(max_window_size=_MAX_WINDOW_BYTES).decompressobj()


_COMPRESSIONS = (
    Compression("gzip", rb"\x1f\x8b", partial(zlib.decompressobj, wbits=31)),
    Compression("zstd", rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18", _make_zstd_decompressor, slice_bytes=2048),
    Compression("bzip2", rb"BZh[1-9](1AY&SY|\x17rE8P\x90)", bz2.BZ2Decompressor),
    Compression("xz", rb"\xfd7zXZ\0", partial(lzma.LZMADecompressor, memlimit=2 * _MAX_WINDOW_BYTES)),
)


def find_compression(head: bytes) -> Compression | None:
    """Return the compression of the data that begins with these bytes, if it has one."""
    return next((each for each in _COMPRESSIONS if re.match(each.magic, head)), None)


def decompress_pieces(pieces: Iterable[bytes], compression: Compression, layer: Layer) -> Iterator[bytes]:
    """Yield the content of compressed data, which may be several frames in a row."""
    frame = compression.decompressor()
    for data in _cut_slices(pieces, compression.slice_bytes):
        layer.count_used(len(data))
        while data:
            if frame.eof:  # files joined with `cat` hold several frames, and tapes pad with zeros
                data = data.lstrip(b"\0")
                if not data:
                    break
                frame = compression.decompressor()
            try:
                yield from _feed_decompressor(frame, data)
            except Exception as error:  # each library has its own
                if "memory" in str(error).lower():
                    limit = f"a window of more than {_MAX_WINDOW_BYTES >> 20} MB"
                    raise InputError(f"the {compression.name} data needs {limit}; decompress it first") from None
                raise InputError(f"the {compression.name} data is corrupt ({str(error).rpartition(': ')[2]})") from None
            data = frame.unused_data if frame.eof else b""
    if not frame.eof:
        raise InputError(f"truncated: the {compression.name} data ends early")


def _feed_decompressor(frame: Any, data: bytes) -> Iterator[bytes]:
    if not hasattr(frame, "needs_input"):
        yield frame.decompress(data)
        return
    yield frame.decompress(data, _PIECE_BYTES)
    while not (frame.eof or frame.needs_input):
        yield frame.decompress(b"", _PIECE_BYTES)


def _cut_slices(pieces: Iterable[bytes], size: int) -> Iterator[bytes]:
    for data in pieces:
        for start in range(0, len(data), size):
            yield data[start : start + size]
