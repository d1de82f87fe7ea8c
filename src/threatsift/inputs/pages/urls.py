"""URLs as analysts give them: as an argument or in a list. Only `--fetch` contacts them."""

import re
from collections.abc import Iterable, Iterator
from functools import partial

import polars as pl

from threatsift._util.threads import map_in_order
from threatsift.errors import InputError
from threatsift.inputs.counts import ReadCounts
from threatsift.inputs.interface import Reader
from threatsift.inputs.pages.interface import PageReader
from threatsift.inputs.streams import Stream
from threatsift.inputs.tables.interface import read_line_blocks
from threatsift.names.defanging import refang_all
from threatsift.records.batches import Batch, UrlBatch
from threatsift.records.needs import Needs
from threatsift.records.pages import Page
from threatsift.records.settings import Settings

FETCHERS = 16
_BATCH_URLS, _MOST_HEADINGS, _LONGEST_URL = 200_000, 5, 1 << 16
_SCHEME = r"^[a-zA-Z][a-zA-Z0-9+.-]{1,15}://"
_URL = rf"{_SCHEME}[^\s/?#]+([/?#].*)?$|^(\w[\w-]*\.)+([^\W\d_]{{2,}}|xn--[\w-]+|\d+)\.?(:\d+)?([/?#]\S*)?$"
_NEXT_URL = r"""(?i)"?[\s,;|]+"?(h[tx]{2}ps?(?:\[:\]//|\[://\]|://))"""
_BARE_ADDRESS = r"^[\d.]+([:/]\d+)?$"
# A line of a table, or of words and a time of day. Counting these spares a log the closer look, which takes longer
# than reading a small one.
_ROW = re.compile(rb"^\w[^\s,?#]*(?:\t[\w-]|,[^\s,?#]*,)|^[^\s:/#]+ [^\r\n#]*?\d:\d\d:\d\d", re.MULTILINE)
URL_COLUMNS = ("url", "urls")
_HEADER = re.compile(rf"""(^|[,;\t|])[" ]*({"|".join(URL_COLUMNS)})[" ]*($|[,;\t|])""", re.I)


def read_entries(texts: pl.Series, first: int) -> pl.DataFrame:
    """Return the texts that are not blank, as `given` and as a plain `url`, which is null if it is none."""
    given, plain = pl.col("given"), pl.col("url")
    entries = texts.str.strip_chars().to_frame("given").with_row_index("#row", first)
    entries = entries.with_columns(url=refang_all(entries["given"].str.slice(0, _LONGEST_URL))).filter(plain != "")
    url = pl.when(plain.str.contains(_SCHEME)).then(plain).otherwise("http://" + plain)
    return entries.with_columns(given.str.strip_chars('"'), url=pl.when(plain.str.contains(_URL)).then(url))


def _split_shared_lines(entries: pl.DataFrame) -> pl.DataFrame:
    """Give each URL an entry of its own where a line or a cell has several, or the first would hide the others."""
    if not entries["given"].str.contains(_NEXT_URL).any():
        return entries
    texts = pl.col("given").str.replace_all(_NEXT_URL, "\0${1}").str.split("\0")
    pieces = entries.select("#row", texts).explode("given")
    found = read_entries(pieces["given"], 0)
    return found.with_columns(pieces["#row"].gather(found["#row"]))


def _split_lines(block: bytes) -> pl.Series:
    text = block.decode(errors="replace").replace("\r\n", "\n").replace("\r", "\n").removesuffix("\n")
    return pl.Series(text.split("\n")).str.replace(r"(^|\s)#.*", "")


def _is_heading() -> pl.Expr:
    is_early = (pl.col("url").is_not_null().cum_sum() == 0) & (pl.int_range(pl.len()) < _MOST_HEADINGS)
    return is_early & ~pl.col("given").str.contains("://", literal=True)


def is_url_list(head: bytes, is_named: bool, fetches: bool) -> bool:
    """Say whether a file that begins so is a list of URLs.

    Bare host names count only in a file that the user named, and bare addresses only if they are to be fetched.
    """
    if head.startswith((b"PAR1", b"{", b"[")):
        return False
    if len(_ROW.findall(head, 0, 16_384)) > len(head[:16_384].splitlines()) / 2 + _MOST_HEADINGS:
        return False
    entries = read_entries(_split_lines(head[:16_384]), 1)
    headings = entries.filter(_is_heading())["given"].str.strip_chars(",;")
    if any(_HEADER.search(line) and re.search(r"[,;\t|]", line) for line in headings):
        return False
    entries = entries.filter(~_is_heading())
    texts = refang_all(entries.drop_nulls()["given"])
    texts = texts.filter(~texts.str.contains(r"^[^?]*,[^?]*,|\t"))
    whole, addresses = texts.str.contains(_SCHEME).sum(), texts.str.contains(_BARE_ADDRESS).sum()
    if not is_named or (addresses and not fetches):
        return whole > entries.height / 2
    return len(texts) > entries.height / 2


class Urls(Reader):
    """URLs to judge or to fetch. Each frame is from `read_entries`, and `place` is what its numbers count."""

    def __init__(
        self, frames: Iterable[pl.DataFrame], format: str, place: str, settings: Settings, counts: ReadCounts
    ) -> None:
        self._frames, self.format, self._place, self._settings, self._counts = frames, format, place, settings, counts
        self.kinds = ("urls", "pages") if settings.fetch else ("urls",)

    @classmethod
    def of_argument(cls, text: str, settings: Settings, counts: ReadCounts) -> "Urls":
        """Read one URL that was given as an argument."""
        entries = read_entries(pl.Series([text.encode(errors="replace").decode()]), 1)
        if not entries["url"].count():
            raise InputError("is a malformed URL")
        counts.records += 1
        return cls([entries], "url", "", settings, counts)

    @classmethod
    def of_list(cls, stream: Stream, settings: Settings, counts: ReadCounts) -> "Urls":
        """Read a file with one URL on each line."""

        def read_frames() -> Iterator[pl.DataFrame]:
            first = 1
            for lines in map(_split_lines, read_line_blocks(stream)):
                entries = read_entries(lines, first).filter(~_is_heading() | (first > 1))
                first, counts.records = first + len(lines), counts.records + entries.height
                yield entries

        return cls(read_frames(), "url-list", "line", settings, counts)

    def read(self, needs: Needs) -> Iterator[Batch]:
        for entries in self._frames:
            frame = _split_shared_lines(entries)
            self._counts.records += frame.height - entries.height
            others = frame.filter(pl.col("url").is_null())["#row"]
            if len(others):
                self._counts.skip("not a URL", len(others), f"{self._place} {others[0]:,} is not a URL")
            for urls in frame.drop_nulls().iter_slices(_BATCH_URLS):
                if "urls" in needs.kinds:
                    yield UrlBatch(urls)
                if "pages" in needs.kinds and self._settings.fetch:
                    yield from _Fetched(urls, self._place, self._settings, self._counts).read(needs)


class _Fetched(PageReader):
    """The pages behind some URLs."""

    # They arrive slowly, and their findings should not wait.
    batch_pages = 32

    def __init__(self, urls: pl.DataFrame, place: str, settings: Settings, counts: ReadCounts) -> None:
        super().__init__(counts)
        self._urls, self._place, self._settings = urls, place, settings

    def read_pages(self) -> Iterator[Page]:
        outcomes = map_in_order(partial(_try_fetching, self._settings), self._urls["url"], FETCHERS)
        for number, outcome in zip(self._urls["#row"], outcomes, strict=True):
            if isinstance(outcome, Page):
                yield outcome
            else:
                where = f"{self._place} {number:,}: " if self._place else ""
                self.counts.skip(str(outcome).partition(" (")[0], damage=f"{where}not fetched: {outcome}")


def _try_fetching(settings: Settings, url: str) -> Page | InputError:
    from threatsift.inputs.pages.fetching import fetch

    try:
        return fetch(url, settings.allow_private, settings.proxy)
    except InputError as error:
        return error
