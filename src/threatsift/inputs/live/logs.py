"""A log that grows. Each arrival is read as a small file, under the latest header."""

import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from itertools import chain

from threatsift.errors import InputError, UnknownFormatError, UnwantedInputError
from threatsift.inputs.counts import ReadCounts
from threatsift.inputs.interface import Reader
from threatsift.inputs.logs.access_lines import ACCESS_LINE
from threatsift.inputs.logs.wrappers import SYSLOG_PREFIX
from threatsift.inputs.logs.zeek.events import ZEEK_EVENTS
from threatsift.inputs.logs.zeek.tsv import FIELDS_LINE, PATH_LINE
from threatsift.inputs.recognise import table_reader
from threatsift.inputs.streams import Stream
from threatsift.inputs.table_reader import TableReader
from threatsift.inputs.tables.interface import MAX_LINE_BYTES
from threatsift.records.batches import Batch
from threatsift.records.findings import nothing_judged
from threatsift.records.needs import Needs, Offer
from threatsift.records.settings import Settings

_ROW_WITH_ADDRESS = re.compile(rb"[^\n]*\b\d{1,3}(\.\d{1,3}){3}\b")


class GrowingLog(Reader):
    """It opens once the first rows have come. With `has_headers`, each piece is a small file already.

    A log that `is_known` to be one is not refused for its first rows.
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
        self._texts = pieces if has_headers else filter(None, map(Header().above, _whole_lines(pieces)))
        for text in self._texts:
            try:
                with self._opened(text) as reader:
                    self.format, self._offer, self._first = reader.format, reader.offer(), text
                return
            except InputError as error:
                # EVE may begin with any kind of event.
                if not is_known and b'{"timestamp"' not in text.lstrip().partition(b"\n")[0]:
                    raise
                self._pass_over(text, error)
        raise InputError(nothing_judged(counts.skipped))

    def offer(self) -> Offer:
        """A followed file under the header of one of Zeek's logs of events will hold no others."""
        paths = {path.decode(errors="replace") for path in PATH_LINE.findall(self._first)}
        if self._is_file and paths and paths <= ZEEK_EVENTS.keys():
            kinds = tuple(ZEEK_EVENTS[path].kind for path in sorted(paths))
            return replace(self._offer, kinds=kinds, problem="is a Zeek log that cannot be judged without conn.log")
        return self._offer

    def read(self, needs: Needs) -> Iterator[Batch]:
        for text in chain([self._first], self._texts):
            before = self._counts.records
            try:
                with self._opened(text) as reader:
                    yield from reader.read(needs)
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

    @contextmanager
    def _opened(self, text: bytes) -> Iterator[Reader]:
        with ExitStack() as resources:
            reader = table_reader(Stream(iter([text])), self._settings, self._counts, resources)
            if {"rows", "http"}.isdisjoint((offer := reader.offer()).kinds) or offer.problem:
                raise UnknownFormatError(offer.problem or "is not a flow log")
            if isinstance(reader, TableReader):
                reader.continue_from(self._latest or reader)
                self._latest = reader
            yield reader

    def _pass_over(self, text: bytes, error: InputError) -> None:
        """One bad arrival must not end a watch that runs for days."""
        self._counts.records += (count := max(1, sum(map(_is_row, text.splitlines()))))
        self._counts.skip("unreadable row", count, str(error))


def _whole_lines(pieces: Iterator[bytes]) -> Iterator[bytes]:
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

    def above(self, lines: bytes) -> bytes:
        """The next lines as a small file of their own, or nothing if they hold no rows."""
        text = self.text + lines
        if fields := FIELDS_LINE.findall(lines):
            paths = [b"#path\t" + path + b"\n" for path in PATH_LINE.findall(lines)]
            self.text = b"".join(paths[-1:]) + b"#fields\t" + fields[-1] + b"\n"
        elif not self.text and not self.has_rows and not _needs_no_header(lines.lstrip()):
            self.text = lines.lstrip().partition(b"\n")[0] + b"\n" * bool(lines.strip())
        if not any(map(_is_row, lines.splitlines())):
            return b""
        self.has_rows = True
        return text


def _needs_no_header(lines: bytes) -> bool:
    rows = (SYSLOG_PREFIX, _ROW_WITH_ADDRESS, ACCESS_LINE)
    return lines.startswith((b"{", b"#")) or any(row.match(lines) for row in rows)


def _is_row(line: bytes) -> bool:
    return bool(line.strip()) and not line.lstrip().startswith(b"#")
