"""The timelines inside one archive. Its members can be read only once, in the order in which they were packed."""

from collections.abc import Callable, Iterator

from threatsift.engine.scan.grouping import TimelineKey
from threatsift.engine.scan.rotation import RotationMark, parse_name, remove_dates
from threatsift.engine.scan.timelines import Timeline
from threatsift.inputs.members import SkippedFile
from threatsift.inputs.sources import Source
from threatsift.records.blocks import Record
from threatsift.records.needs import Offer

# An archive may come back to a directory that it has left, so a few small timelines stay open until its end.
_MOST_OPEN, _MOST_LEFT_RECORDS = 64, 500_000


def find_member_key(member: Source, offer: Offer) -> TimelineKey | None:
    """Return the key of the timeline that a member belongs to by its name alone, or None if it stands alone."""
    site, name = remove_dates(member.directory or ""), parse_name(member)
    if offer.is_zeek:
        return TimelineKey("zeek", site)
    # Captures that differ only in their date are most often separate samples, and logs are not.
    is_dated_log = "packets" not in offer.kinds and remove_dates(name.plain) != name.plain
    if name.mark in (RotationMark.SUFFIX, RotationMark.TIME) or (name.mark is RotationMark.NUMBER and is_dated_log):
        return TimelineKey("rotated", site, name.log)
    # Its older pieces may be still to come.
    return TimelineKey("rotated", site, name.plain) if name.plain.endswith(("log", "json")) else None


class ArchiveTimelines:
    """The timelines that are open, from the one that was used longest ago to the latest."""

    def __init__(self, start_timeline: Callable[[TimelineKey], Timeline]) -> None:
        self._start_timeline = start_timeline
        self._open: dict[TimelineKey, Timeline] = {}
        self._finished_early: set[TimelineKey] = set()

    def get(self, key: TimelineKey) -> Timeline:
        """Return the timeline of this key, which is started if it is not open."""
        self._open[key] = self._open.pop(key) if key in self._open else self._start_timeline(key)
        self._open[key].lacks_beginning = key in self._finished_early
        return self._open[key]

    def make_room(self, key: TimelineKey) -> Iterator[Record | SkippedFile]:
        """Finish old timelines if too many are open, or if those of the directories left behind are too large."""
        left = [each for each in self._open if each.site[-1] != "!" and not f"{key.site}/".startswith(f"{each.site}/")]
        while sum(self._open[each].records for each in left) > _MOST_LEFT_RECORDS:
            yield from self._finish_early(left.pop(0))
        if key not in self._open and len(self._open) >= _MOST_OPEN:
            yield from self._finish_early(left[0] if left else next(iter(self._open)))

    def _finish_early(self, key: TimelineKey) -> Iterator[Record | SkippedFile]:
        self._finished_early.add(key)
        return self._open.pop(key).finish()

    def finish(self, archive: Source) -> Iterator[Record | SkippedFile]:
        """Finish the timelines of an archive, which may itself lie inside another."""
        inside = remove_dates(f"{archive.name}!")
        for key in [key for key in self._open if key.site.startswith(inside)]:
            yield from self._open.pop(key).finish()
