"""A flow log that grows, and is rotated. Each arrival is read as a small file, under the latest header."""

import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from threatsift.errors import InputError, UnknownFormatError
from threatsift.inputs.counts import ReadCounts
from threatsift.inputs.interface import Reader
from threatsift.inputs.logs.reading import why_not_flows
from threatsift.inputs.recognise import table_reader
from threatsift.inputs.sources import Source
from threatsift.inputs.streams import CHUNK_BYTES, Stream
from threatsift.inputs.tables.interface import MAX_LINE_BYTES
from threatsift.inputs.tables.zeek_tsv import FIELDS_LINE
from threatsift.records.batches import Batch
from threatsift.records.settings import Settings

_POLL_S = 0.1
_FINGERPRINT_BYTES = 64


class GrowingLog(Reader):
    """An empty piece says that the log begins anew."""

    kind = "flow-log"
    format = "flow-log"

    def __init__(self, pieces: Iterator[bytes], settings: Settings, counts: ReadCounts) -> None:
        self._pieces, self._settings, self._counts = pieces, settings, counts
        self._header = b""
        self._is_recognised = False

    def batches(self) -> Iterator[Batch]:
        rest = b""
        for piece in self._pieces:
            lines, newline, rest = (rest + (piece or b"\n")).rpartition(b"\n")
            if len(rest) > MAX_LINE_BYTES:
                raise InputError(f"has a line longer than {MAX_LINE_BYTES >> 20} MB")
            yield from self._read(lines + newline)
        yield from self._read(rest)

    def _read(self, lines: bytes) -> Iterator[Batch]:
        text = self._header + lines
        if fields := FIELDS_LINE.findall(lines):
            self._header = b"#fields\t" + fields[-1] + b"\n"
        elif not self._header and not lines.lstrip().startswith((b"{", b"#")) and not self._is_recognised:
            self._header = lines.lstrip().partition(b"\n")[0] + b"\n" * bool(lines.strip())
        if not any(line.strip() and not line.startswith(b"#") for line in lines.splitlines()):
            return
        try:
            with ExitStack() as resources:
                input = table_reader(Stream(iter([text])), self._settings, self._counts, resources)
                if input.kind != "flow-log":
                    raise UnknownFormatError(why_not_flows(input.table) if input.table else "is not a flow log")
                self.format, self._is_recognised = input.format, True
                yield from input.batches()
        except InputError as error:
            if not self._is_recognised and not lines.lstrip().startswith(b'{"timestamp"'):
                raise
            # One bad arrival must not end a watch that runs for days.
            self._counts.records += (count := max(1, lines.count(b"\n")))
            self._counts.skip("unreadable row", count, str(error))


@contextmanager
def open_log(source: Source, settings: Settings, counts: ReadCounts) -> Iterator[Reader]:
    try:
        file = Path(source.path).open("rb", 0)  # noqa: SIM115
    except OSError as error:
        raise InputError(f"cannot be opened: {error.strerror}") from None
    yield GrowingLog(_followed(Path(source.path), file), settings, counts)


def _followed(path: Path, file: BinaryIO) -> Iterator[bytes]:
    """From the beginning, and on into whichever file has the name next."""
    last = b""
    while True:
        # Emptied in place, it may already have grown past where we were.
        if last and file.seekable() and os.pread(file.fileno(), len(last), file.tell() - len(last)) != last:
            file.seek(0)
            last = b""
            yield b""
        if piece := file.read(CHUNK_BYTES):
            last = (last + piece[-_FINGERPRINT_BYTES:])[-_FINGERPRINT_BYTES:]
            yield piece
            continue
        time.sleep(_POLL_S)
        with suppress(OSError):  # during a rotation there is no such file
            if not os.path.samestat(status := path.stat(), os.fstat(file.fileno())) and status.st_size:
                with file:
                    successor = path.open("rb", 0)
                    yield from iter(lambda: file.read(CHUNK_BYTES), b"")  # noqa: B023
                file, last = successor, b""
                yield b""
