"""What the names of files and folders say about the log that they are pieces of."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import lru_cache

from threatsift.inputs.sources import Source

_COMPRESSION = re.compile(r"(\.(gz|zst|bz2|xz))+$")
_DATE = r"(?:19|20)\d\d[-_./]?[01]\d[-_./]?[0-3]\d"
# Zeek writes today's logs into `current`, beside the dated folders.
_DAY_FOLDER = re.compile(rf"(?<!\d){_DATE}(?!\d)|(?<![^/!])current(?![^/])")


class RotationMark(Enum):
    """The part of a file's name that changes from one piece of a log to the next."""

    # It follows the log's own name, where only a program puts it: eve.json.1, nfcapd.202603040105, dump.pcap2.
    SUFFIX = auto()
    # It has a date and at least the hour: eve-2026030401.json, or dumpcap's edge_00012_20260304010500.pcapng.
    TIME = auto()
    # People name samples like this too: eve-2026-03-04.json, capture7.pcap.
    NUMBER = auto()
    NONE = auto()


_PATTERNS = {
    RotationMark.SUFFIX: re.compile(
        r"(?P<head>.*(?:log|json|csv|cap|pcapng)|.*[a-z](?=\.))[-_.]?(?P<mark>\d[-\d_.:t]*)(?P<tail>)"
    ),
    # AWS puts a hash after the time.
    RotationMark.TIME: re.compile(
        rf"(?P<head>.*?)(?:_\d{{5}})?[-_.]?(?<!\d)(?P<mark>{_DATE}[-_.t ]?[0-2]\d(?:[-_.:]?[0-5]\d){{0,2}}|1\d{{9}})"
        r"z?(?:_[\da-f]{8})?(?P<tail>\D*)"
    ),
    RotationMark.NUMBER: re.compile(r"(?P<head>.*?)[-_.]?(?<!\d)(?P<mark>\d++(?:[-_.:]\d++)*+)(?P<tail>\D*)"),
}
# logrotate counts backwards in time, and never gets far. A longer suffix is a date.
_MOST_COUNTER_DIGITS = 4


@dataclass(frozen=True)
class FileName:
    """A file's name, taken apart. `plain` lacks the ending of its compression, and `log` lacks its mark too."""

    plain: str
    log: str
    mark: RotationMark = RotationMark.NONE
    # Sorts the pieces of a log from the oldest to the one that is still being written.
    order: tuple[float, ...] = (float("inf"),)


def parse_name(source: Source) -> FileName:
    """Find the mark of rotation in the last part of a source's name."""
    plain = _COMPRESSION.sub("", re.split(r"[/\\!]", source.name.lower())[-1])
    for mark, pattern in _PATTERNS.items():
        match = pattern.fullmatch(plain)
        if match:
            numbers = tuple(map(int, re.findall(r"\d+", match["mark"])))
            counts_backwards = mark is RotationMark.SUFFIX and len(match["mark"]) <= _MOST_COUNTER_DIGITS
            return FileName(plain, match["head"] + match["tail"], mark, (-numbers[0],) if counts_backwards else numbers)
    return FileName(plain, plain)


@lru_cache(1024)
def remove_dates(directory: str) -> str:
    """Return a directory's path in a form that the other days' folders of the same sensor share."""
    return _DAY_FOLDER.sub("\0", directory)


@dataclass(frozen=True)
class Candidate:
    """A source, with what its name and its neighbours' names say about the timeline that it may be part of."""

    source: Source
    # Its directory without dates. None if it has no directory, or if no other source comes from there.
    site: str | None = None
    # The log's name, if another source of the site has the same.
    log: str | None = None
    # The kind of mark that the log's pieces carry.
    mark: RotationMark = RotationMark.NONE


def list_candidates(sources: Sequence[Source]) -> list[Candidate]:
    """Compare the names of all sources, without opening any."""
    sites = [source.directory and remove_dates(source.directory) for source in sources]
    names = [parse_name(source) for source in sources]
    sure_marks = {
        (site, name.log): name.mark
        for site, name in zip(sites, names, strict=True)
        if name.mark in (RotationMark.SUFFIX, RotationMark.TIME)
    }
    logs: list[tuple[str | None, str, RotationMark]] = []
    for site, name in zip(sites, names, strict=True):
        # The piece that is still being written has no mark, although its name may hold a number: eth0.json.
        if (site, name.plain) in sure_marks:
            logs.append((site, name.plain, sure_marks[site, name.plain]))
        elif name.mark in (RotationMark.SUFFIX, RotationMark.TIME):
            logs.append((site, name.log, sure_marks[site, name.log]))
        else:
            logs.append((site, name.log, RotationMark.NUMBER))
    at_site, of_log = Counter(sites), Counter(logs)
    return [
        Candidate(source, site, log if of_log[site, log, mark] > 1 else None, mark)
        if site and at_site[site] > 1
        else Candidate(source)
        for source, (site, log, mark) in zip(sources, logs, strict=True)
    ]
