"""A log that grows. Each arrival is read as a small file, under the latest header."""

import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from itertools import chain

from threatsift.errors import InputError, UnknownFormatError, UnwantedInputError
from threatsift.inputs.counts import ReadCounts
from threatsift.inputs.interface import Reader
from threatsift.inputs.logs.described.reader import LineLog, TableLog
from threatsift.inputs.logs.described.recognising import is_known_line
from threatsift.inputs.logs.described.windows_events import put_events_on_lines
from threatsift.inputs.logs.wrappers import is_prefixed, open_envelopes
from threatsift.inputs.logs.zeek.events import ZEEK_EVENTS
from threatsift.inputs.logs.zeek.tsv import FIELDS_LINE, PATH_LINE
from threatsift.inputs.recognise import choose_table_reader
from threatsift.inputs.streams import Stream, drop_inner_marks
from threatsift.inputs.table_reader import TableReader
from threatsift.inputs.tables.interface import MAX_LINE_BYTES
from threatsift.records.batches import Batch
from threatsift.records.findings import describe_nothing_judged
from threatsift.records.needs import Needs, Offer
from threatsift.records.settings import Settings

# A line with an address or a time of day is no header.
_ROW = re.compile(rb"[^\n]*(?:\b\d{1,3}(\.\d{1,3}){3}\b|\d:\d\d:\d\d|[\da-f]::)")


class GrowingLog(Reader):
    """The reader of a growing log. It opens once the first rows have come.

    With `has_headers`, each piece has its own header, like a small file. With `is_known`, the input is known to be a
    log, so it is not refused if its first rows cannot be read.
    """

    def __init__(
        self,
        pieces: Iterator[bytes],
        settings: Settings,
        counts: ReadCounts,
        is_file: bool = False,
        has_headers: bool = False,
        is_known: bool = False,
    ) -> None:
        self._settings, self._counts, self._is_file = settings, counts, is_file
        self._latest: TableReader | None = None
        # A described log keeps one reader, since its sessions last from one arrival to the next.
        self._described: LineLog | TableLog | None = None
        self._texts = pieces if has_headers else filter(None, map(Header().put_above, _join_whole_lines(pieces)))
        for text in self._texts:
            try:
                with self._open(text) as reader:
                    self.format, self._offer, self._first = reader.format, reader.offer(), text
                    self._described = reader if isinstance(reader, LineLog | TableLog) else None
                return
            except InputError as error:
                # EVE may begin with any kind of event.
                if not is_known and b'{"timestamp"' not in text.lstrip().partition(b"\n")[0]:
                    raise
                self._pass_over(text, error)
        raise InputError(describe_nothing_judged(counts.skipped))

    def offer(self) -> Offer:
        """Say what it holds. A followed file that begins as one of Zeek's logs of events will hold no others."""
        paths = {path.decode(errors="replace") for path in PATH_LINE.findall(self._first)}
        if self._is_file and paths and paths <= ZEEK_EVENTS.keys():
            kinds = tuple(ZEEK_EVENTS[path].kind for path in sorted(paths))
            return replace(self._offer, kinds=kinds, problem="is a Zeek log that cannot be judged without conn.log")
        return self._offer

    def read(self, needs: Needs) -> Iterator[Batch]:
        for text in chain([self._first], self._texts):
            before = self._counts.records
            try:
                yield from self._read_arrival(text, needs)
            except UnwantedInputError:
                # Connections may follow Zeek's other records, but not in a file with the header of another log.
                if self._is_file and text is self._first and PATH_LINE.search(text):
                    raise
            except InputError as error:
                self._counts.records = before
                self._pass_over(text, error)
            # A few rows may lack a value that the log as a whole has.
            rows = tuple(replace(request, measures=frozenset()) for request in needs.rows)
            needs = Needs(needs.kinds, rows)
        if self._described:
            yield from self._described.finish(needs)
            self.format = self._described.format

    def _read_arrival(self, text: bytes, needs: Needs) -> Iterator[Batch]:
        if isinstance(self._described, LineLog):
            lines = put_events_on_lines(open_envelopes(drop_inner_marks(Stream(iter([text])))))
            yield from self._described.read_block(b"".join(iter(lines.read, b"")), needs)
            return
        with self._open(text) as reader:
            if self._described and reader.table:
                yield from self._described.read_table(reader.table, needs)
            else:
                yield from reader.read(needs)

    @contextmanager
    def _open(self, text: bytes) -> Iterator[Reader]:
        with ExitStack() as resources:
            reader = choose_table_reader(Stream(iter([text])), self._settings, self._counts, resources)
            offer = reader.offer()
            if offer.problem or not isinstance(reader, TableReader | LineLog | TableLog):
                raise UnknownFormatError(offer.problem or "is not a flow log")
            if isinstance(reader, TableReader):
                reader.continue_from(self._latest or reader)
                self._latest = reader
            yield reader

    def _pass_over(self, text: bytes, error: InputError) -> None:
        """Count an arrival as unreadable, since it must not end a watch that runs for days."""
        count = max(1, sum(map(_is_row, text.splitlines())))
        self._counts.records += count
        self._counts.skip("unreadable row", count, str(error))


def _join_whole_lines(pieces: Iterator[bytes]) -> Iterator[bytes]:
    rest = b""
    for piece in pieces:
        lines, newline, rest = (rest + piece).rpartition(b"\n")
        if len(rest) > MAX_LINE_BYTES:
            raise InputError(f"has a line longer than {MAX_LINE_BYTES >> 20} MB")
        yield lines + newline
    yield rest


@dataclass
class Header:
    """The latest header of a log."""

    text: bytes = b""
    has_rows: bool = False

    def put_above(self, lines: bytes) -> bytes:
        """Return the next lines as a small file of their own, or nothing if they hold no rows."""
        text = self.text + lines
        fields = FIELDS_LINE.findall(lines)
        if fields:
            paths = [b"#path\t" + path + b"\n" for path in PATH_LINE.findall(lines)]
            self.text = b"".join(paths[-1:]) + b"#fields\t" + fields[-1] + b"\n"
        elif not self.text and not self.has_rows and not _needs_no_header(lines.lstrip()):
            self.text = lines.lstrip().partition(b"\n")[0] + b"\n" if lines.strip() else b""
        if not any(map(_is_row, lines.splitlines())):
            return b""
        self.has_rows = True
        return text


def _needs_no_header(lines: bytes) -> bool:
    line = lines.partition(b"\n")[0]
    return bool(line.startswith((b"{", b"#", b"<")) or _ROW.match(line) or is_prefixed(line) or is_known_line(line))


def _is_row(line: bytes) -> bool:
    return bool(line.strip()) and not line.lstrip().startswith(b"#")
