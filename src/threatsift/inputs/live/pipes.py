"""Traffic on a pipe, handed on as soon as it arrives."""

from collections.abc import Iterator
from contextlib import contextmanager

from threatsift.errors import InputError
from threatsift.inputs.captures import Capture
from threatsift.inputs.interface import Input, ReadOptions
from threatsift.inputs.live.logs import GrowingLog
from threatsift.inputs.recognise import CAPTURE_FORMATS
from threatsift.inputs.sources import Source
from threatsift.inputs.streams import Stream, open_stream
from threatsift.inputs.tally import Tally


@contextmanager
def open_pipe(source: Source, options: ReadOptions, tally: Tally) -> Iterator[Input]:
    with open_stream(source.path) as stream:
        yield live_input(stream, options, tally)


def live_input(stream: Stream, options: ReadOptions, tally: Tally) -> Input:
    if not (magic := stream.peek(4)):
        raise InputError("is empty")
    if magic in CAPTURE_FORMATS:
        return Capture(stream, CAPTURE_FORMATS[magic], tally, is_live=True)
    return GrowingLog(iter(stream.read, b""), options, tally)
