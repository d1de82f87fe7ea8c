"""Reading the files that `--intel` names, once for each process."""

import re
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from functools import lru_cache
from pathlib import Path

import polars as pl

from threatsift._util.phrases import format_count, quote
from threatsift.errors import InputError, UsageError
from threatsift.inputs.indicators.columns import VALUE_COLUMNS, find_header, read_table_candidates
from threatsift.inputs.indicators.documents import is_json, read_json_candidates
from threatsift.inputs.indicators.plain import read_plain_candidates
from threatsift.inputs.indicators.values import UNREADABLE, build_entries
from threatsift.inputs.sources import Source
from threatsift.inputs.streams import Stream, convert_to_utf8, drop_inner_marks, open_stream
from threatsift.records.indicators import Indicators
from threatsift.records.needs import make_column_key

MAX_BYTES = 512 << 20
# A line's words cost 25 times its size while they are told apart.
MAX_LINE_CHARACTERS = 4 << 20
_PIECE_CHARACTERS = 1 << 20
_LINE_END = re.compile(r"\r\n?|\n")
_JA3 = re.compile("[Jj][Aa]3")
_TOO_LARGE = f"is larger than {MAX_BYTES >> 20} MB; split it"
# Comments, Adblock's heading and exceptions, Excel's `sep=`, and a spreadsheet's empty rows.
_NO_ENTRY = r'^\t*(?:"?#|;(?:[^;]*$| )|//|```|!|@@|\[Adblock|sep=.$|[,;|" \t=-]*$)'


class IndicatorLists:
    """The lists as they were last read. Detectors ask for them with each batch, and keep none of them."""

    def __init__(self, paths: tuple[str, ...]) -> None:
        self._paths = paths
        self._indicators: Indicators | None = None
        self._stamps: list[tuple[int, ...] | None] = []

    def load(self) -> Indicators:
        """Return the indicators, which are read when they are first asked for."""
        return self._indicators or self.refresh()

    def refresh(self) -> Indicators:
        """Read them again if a file has changed. After a `UsageError`, the earlier ones stay."""
        stamps = [_read_stamp(Path(path)) for path in self._paths]
        if not self._indicators or None in stamps or stamps != self._stamps:
            tables, notes = zip(*map(read_list, self._paths), strict=True)
            self._indicators, self._stamps = Indicators(pl.concat(tables).rechunk(), tuple(filter(None, notes))), stamps
        return self._indicators


@lru_cache(4)
def find_lists(paths: tuple[str, ...]) -> IndicatorLists:
    """Return this process's one reader of these lists."""
    return IndicatorLists(paths)


def _read_stamp(path: Path) -> tuple[int, ...] | None:
    with suppress(OSError):
        if path.is_file():
            status = path.stat()
            return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
    return None


def read_list(path: str) -> tuple[pl.DataFrame, str | None]:
    """Return a list's entries, and a note on what was left out, if anything was."""
    name = Path(path).name.encode(errors="replace").decode()
    try:
        texts = _read_texts(path)
        parts = [(*build_entries(candidates, name), unit) for candidates, unit in map(_read_candidates, texts)]
        if not parts:
            raise InputError("holds no indicator: it is empty")
        usable, rest = pl.concat(part[0] for part in parts), pl.concat(part[1] for part in parts)
        account = _describe_left_out(rest, parts[0][2])
        if usable.is_empty():
            raise InputError(f"holds no indicator that can be used: {account or 'it is empty'}")
        if rest.filter(left_out=UNREADABLE).height > max(2 * usable.height, 10):
            raise InputError(f"is mostly not indicators: {account}")
    except InputError as error:
        raise UsageError(f"the indicator list {path} {error}") from None
    remarks = [f"left out: {account}"] if account else []
    hashes = (usable["kind"] == "ja3").sum()
    if hashes and not any(_JA3.search(text) for text in (name, *texts)):
        remarks.append(
            f"{hashes:,} of 32 hex digits taken for JA3, since a file's MD5 is not matched; list its SHA-256"
        )
    note = "; ".join([f"the list {name} gave {format_count(usable.height, 'indicator')}", *remarks])
    return usable, note if remarks else None


def _describe_left_out(rest: pl.DataFrame, unit: str) -> str:
    reasons = rest.group_by("left_out", maintain_order=True).agg(pl.len(), pl.col("line", "text").first())
    return ", ".join(
        f"{count:,} {reason}" + (f" (the first is {unit} {line:,}: {quote(text, 60)})" if reason == UNREADABLE else "")
        for reason, count, line, text in reasons.iter_rows()
    )


def _read_texts(path: str) -> list[str]:
    with open_stream(path) as stream:
        data = stream.read(MAX_BYTES + 1)
        stream.raise_damage()
    if len(data) > MAX_BYTES:
        raise InputError(_TOO_LARGE)
    return [
        _convert_to_text(content) for content in (_read_members(data) if data.startswith(b"PK\x03\x04") else [data])
    ]


def _convert_to_text(content: bytes) -> str:
    text = b"".join(iter(drop_inner_marks(convert_to_utf8(Stream(iter([content])))).read, b"")).decode(errors="replace")
    if "\0" in text:
        raise InputError("is not text; save it as plain text, CSV or JSON")
    return text


def _read_members(data: bytes) -> Iterator[bytes]:
    """Yield the files in a zip, in which abuse.ch packs its full exports."""
    from threatsift.inputs.containers.zips import Zip

    with ExitStack() as resources:
        size = 0
        for member in Zip(Stream(iter([data])), Source(""), resources).list_members():
            if member and member.size and "__MACOSX" not in member.name:
                size += member.size
                if size > MAX_BYTES:
                    raise InputError(_TOO_LARGE)
                yield b"".join(member.content())


def _split_into_pieces(text: str) -> Iterator[str]:
    """Yield whole lines, a little at a time: copies of a large text cost more than reading it."""
    start = 0
    while start <= len(text):
        line_end = _LINE_END.search(text, start + _PIECE_CHARACTERS)
        end, following = line_end.span() if line_end else (len(text), len(text) + 1)
        if end - start > _PIECE_CHARACTERS + MAX_LINE_CHARACTERS:
            raise InputError(f"has a line longer than {MAX_LINE_CHARACTERS >> 20} MB; put one indicator on each line")
        yield text[start:end].removesuffix("\r").replace("\r\n", "\n").replace("\r", "\n")
        start = following


def _read_candidates(text: str) -> tuple[pl.DataFrame, str]:
    """Return the candidates in a text, and what their numbers count."""
    if is_json(text):
        return read_json_candidates(text), "record"
    if text[:1000].lstrip().lower().startswith(("<!doctype", "<html", "<?xml")):
        raise InputError("is a web page or XML, not a list; was the download refused?")
    texts = pl.concat(
        pl.Series("text", [piece]).str.split("\n").explode().str.strip_chars(" ") for piece in _split_into_pieces(text)
    )
    # A tab at the start is an empty cell.
    lines = texts.to_frame().with_row_index("line", 1).filter(pl.col("text") != "")
    rows = lines.filter(~pl.col("text").str.contains(_NO_ENTRY))
    header = find_header(lines, rows["text"].head(3).to_list())
    if header:
        return read_table_candidates(rows, header), "line"
    has_heading = rows.height and make_column_key(rows["text"][0]) in VALUE_COLUMNS and "." not in rows["text"][0]
    return read_plain_candidates(rows.slice(int(has_heading)).with_columns(pl.col("text").str.strip_chars())), "line"
