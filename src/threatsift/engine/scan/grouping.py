"""Sorting the sources that were set aside into timelines."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

from threatsift._util.times import HOUR_US
from threatsift.engine.scan.rotation import parse_name
from threatsift.engine.scan.timelines import Entry, TimelineKind
from threatsift.inputs.sources import Source
from threatsift.records.batches import Batch, TimedBatch
from threatsift.records.needs import Offer

# A log of this length may pause for three times as long, as over a night. A shorter one may for half its length.
_WORKING_DAY_US = 4 * HOUR_US
# A file whose end was not read may hold a day, with a change of the clocks.
_LONGEST_FILE_US = 25 * HOUR_US
# A monitor logs a connection once it has timed out, so a piece may reach back into the one before it.
_LONGEST_OVERLAP_US = HOUR_US // 4


class TimelineKey(NamedTuple):
    """What the sources of one timeline have in common."""

    kind: TimelineKind
    site: str = ""
    log: str = ""


class Span(NamedTuple):
    """The times of the records that were read from the start of a file, and whether those were all."""

    first_us: int
    # A few records with a wrong or an early time move the first, but not the median.
    median_us: int
    last_us: int
    is_whole: bool

    @classmethod
    def measure(cls, batches: Iterable[Batch], most_batches: int) -> Self | None:
        """Read up to this many batches of one kind. Return None if no record has a time."""
        span, counts = None, Counter[str]()
        for batch in batches:
            if not (isinstance(batch, TimedBatch) and len(batch)):
                continue
            counts[batch.kind] += 1
            times = batch.list_times_us()
            times = times[times.argsort()]
            first_us, median_us, last_us = (int(times[at]) for at in (0, len(times) // 2, -1))
            if span:
                first_us, median_us, last_us = min(span.first_us, first_us), span.median_us, max(span.last_us, last_us)
            span = cls(first_us, median_us, last_us, is_whole=counts[batch.kind] < most_batches)
            if not span.is_whole:
                break
        return span


class TinyLog(NamedTuple):
    """All that a tiny log holds, so that it need not be opened a second time."""

    offer: Offer
    batches: list[Batch]
    entry: Entry


@dataclass(frozen=True)
class Piece:
    """A source that waits for the other sources of its timeline."""

    source: Source
    key: TimelineKey
    span: Span | None = None
    reading: TinyLog | None = None


def group_pieces(pieces: Iterable[Piece]) -> list[list[Piece]]:
    """Return the timelines, each with its pieces in the order in which they are to be read."""
    by_key: dict[TimelineKey, list[Piece]] = defaultdict(list)
    for piece in pieces:
        by_key[piece.key].append(piece)
    groups: list[list[Piece]] = []
    for key, alike in by_key.items():
        if key.kind == "numbered":
            groups += _split_by_time(alike)
        elif key.kind == "rotated":
            groups += _split_off_copies(_sort(alike))
        else:
            groups.append(alike if key.kind == "together" else sorted(alike, key=_get_name_order))
    return groups


def _sort(pieces: list[Piece]) -> list[Piece]:
    """Sort by the records' times if those of all pieces are known, and otherwise by name."""
    if all(piece.span for piece in pieces):
        return sorted(pieces, key=lambda piece: (piece.span, piece.source.name))
    return sorted(pieces, key=_get_name_order)


def _get_name_order(piece: Piece) -> tuple[str | None, tuple[float, ...], str]:
    return piece.source.directory, parse_name(piece.source).order, piece.source.name


def _split_off_copies(pieces: list[Piece]) -> list[list[Piece]]:
    """Keep a file that lies beside its own compressed copy out of the timeline, where it would count twice."""
    first: dict[tuple[str | None, str], Piece] = {}
    copies = []
    for piece in pieces:
        if first.setdefault((piece.source.directory, parse_name(piece.source).plain), piece) is not piece:
            copies.append([piece])
    return [list(first.values()), *copies]


def _split_by_time(pieces: Sequence[Piece]) -> Iterator[list[Piece]]:
    """Chain the files that follow each other without a long pause. One that overlaps a chain is not part of it."""
    yield from ([piece] for piece in pieces if not piece.span)
    growing: list[tuple[list[Piece], Span]] = []
    for piece in _sort([piece for piece in pieces if piece.span]):
        span = piece.span
        assert span
        yield from (chain for chain, so_far in growing if _is_too_late(so_far, span))
        growing = [(chain, so_far) for chain, so_far in growing if not _is_too_late(so_far, span)]
        for at, (chain, so_far) in enumerate(growing):
            if not _overlaps(chain[-1].span or so_far, span):
                chain.append(piece)
                growing[at] = chain, span._replace(first_us=so_far.first_us)
                break
        else:
            growing.append(([piece], span))
    yield from (chain for chain, _ in growing)


def _is_too_late(so_far: Span, later: Span) -> bool:
    length_us = so_far.last_us - so_far.first_us
    allowed_us = 3 * length_us if length_us >= _WORKING_DAY_US else length_us // 2
    return later.first_us - so_far.last_us > (allowed_us if so_far.is_whole else max(allowed_us, _LONGEST_FILE_US))


def _overlaps(earlier: Span, later: Span) -> bool:
    slack_us = min(_LONGEST_OVERLAP_US, (earlier.last_us - earlier.median_us) // 2)
    return later.median_us <= earlier.last_us - slack_us
