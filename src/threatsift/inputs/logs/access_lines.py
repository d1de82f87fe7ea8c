"""The common and combined formats of Apache's and nginx's access logs, with or without the virtual host in front."""

import re
from collections.abc import Iterator, Sequence

import polars as pl

from threatsift.inputs.counts import ReadCounts
from threatsift.inputs.streams import Stream
from threatsift.inputs.tables.interface import Table, line_blocks

_TIME = r"\d\d?/[A-Za-z]{3}/\d{4}:\d\d:\d\d:\d\d(?:\.\d+)?(?: [-+]\d{4})?|\d{4}-\d\d-\d\dT[-+\d:.Z]+"
_QUOTED = r'(?:[^"\\]|\\.)*'
# The client chooses the user name, which may hold spaces but no bare quote. Servers often add fields at the end.
_LINE = (
    r'^[ \t]*(?:(?P<host>[^\s"]+) )??(?P<remote_addr>[^\s"]*[.:][^\s"]*|localhost) - (?:(?:[^"\\]|\\.)*?|"") '
    rf'\[(?P<time_local>{_TIME})\] "(?P<request>{_QUOTED})" (?P<status>\d{{3}}|-) (?P<body_bytes_sent>\d+|-)'
    rf'(?: "(?P<http_referer>{_QUOTED})" "(?P<http_user_agent>{_QUOTED}))?'
)
ACCESS_LINE = re.compile(rb'(?m)^[ \t]*\S+ [^"\n]{1,400} \[(?:%b)\] "' % _TIME.encode())


def are_access_lines(head: bytes) -> bool:
    return any(ACCESS_LINE.match(line) for line in head.lstrip().split(b"\n", 20)[:20])


class AccessLines(Table):
    """Its columns have the names of nginx's variables."""

    container = "text"

    def __init__(self, stream: Stream, head: bytes, counts: ReadCounts) -> None:
        super().__init__(counts)
        self._stream, self._newline = stream, b"\n" if b"\n" in head or b"\r" not in head else b"\r"
        self.columns = list(re.compile(_LINE).groupindex)

    def frames(self, columns: Sequence[str], large_cells: bool = False) -> Iterator[pl.DataFrame]:
        for block in line_blocks(self._stream, self._newline):
            lines = pl.Series(block.decode(errors="replace").split(self._newline.decode())).str.strip_chars()
            lines = lines.filter((lines != "") & ~lines.str.starts_with("#"))
            self.counts.records += len(lines)
            yield lines.str.extract_groups(_LINE).struct.unnest().select(columns)
