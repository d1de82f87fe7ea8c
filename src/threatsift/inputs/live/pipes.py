"""Traffic on a pipe, handed on as soon as it arrives."""

from collections.abc import Iterator
from contextlib import contextmanager

from threatsift.errors import InputError
from threatsift.inputs.captures import Capture
from threatsift.inputs.counts import ReadCounts
from threatsift.inputs.interface import Reader
from threatsift.inputs.live.logs import GrowingLog
from threatsift.inputs.lookalikes import CAPTURE_FORMATS
from threatsift.inputs.sources import Source
from threatsift.inputs.streams import Stream, convert_to_utf8, open_stream
from threatsift.records.settings import Settings


@contextmanager
def open_pipe(source: Source, settings: Settings, counts: ReadCounts) -> Iterator[Reader]:
    """Yield the reader of standard input or of a named pipe."""
    with open_stream(source.path) as stream:
        yield open_live_reader(stream, settings, counts)


def open_live_reader(stream: Stream, settings: Settings, counts: ReadCounts) -> Reader:
    """Return the reader of a stream of packets or of log rows, by its first bytes."""
    magic = stream.peek(4)
    if not magic:
        raise InputError("is empty")
    if magic in CAPTURE_FORMATS:
        return Capture(stream, CAPTURE_FORMATS[magic], counts, is_live=True)
    return GrowingLog(iter(convert_to_utf8(stream).read, b""), settings, counts)
