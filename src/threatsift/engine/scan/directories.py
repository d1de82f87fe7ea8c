"""The timelines that are open: one for `--together`, or else one for the Zeek logs of each directory."""

from collections.abc import Callable, Iterator

from threatsift.engine.scan.timelines import PartialResult, Timeline
from threatsift.inputs.open_source import SkippedFile
from threatsift.inputs.sources import Source
from threatsift.records.blocks import Record
from threatsift.records.settings import Settings

# An archive may come back to a directory that it has left, so a few small ones stay open until its end.
_MOST_LEFT, _MOST_LEFT_RECORDS = 64, 500_000


class OpenTimelines:
    """By directory, in the order in which they were opened. None stands for the timeline of `--together`."""

    def __init__(self, settings: Settings, on_bytes: Callable[[int], None]) -> None:
        self._settings, self._on_bytes = settings, on_bytes
        self._open: dict[str | None, Timeline] = {}

    def of(self, directory: str | None) -> Timeline:
        if directory not in self._open:
            self._open[directory] = Timeline(self._settings, self._on_bytes, directory)
        return self._open[directory]

    def finish(self, *directories: str | None) -> Iterator[Record | SkippedFile]:
        for directory in directories:
            if directory in self._open:
                yield from self._open.pop(directory).finish()

    def finish_all(self) -> Iterator[Record | SkippedFile]:
        return self.finish(*self._open)

    def finish_archive(self, archive: Source) -> Iterator[Record | SkippedFile]:
        return self.finish(*self._within(archive.name))

    def move_to(self, member: Source) -> Iterator[Record | SkippedFile]:
        """Finish the timelines that its archive has left behind."""
        here = f"{member.directory}/"
        left = [each for each in self._within(member.folder) if each[-1] != "!" and not here.startswith(f"{each}/")]
        while len(left) > _MOST_LEFT or sum(self._open[each].records for each in left) > _MOST_LEFT_RECORDS:
            yield from self.finish(left.pop(0))

    def hand_over(self) -> list[Record | PartialResult]:
        return [outcome for timeline in self._open.values() for outcome in timeline.hand_over()]

    def _within(self, archive: str | None) -> list[str]:
        return [directory for directory in self._open if directory and directory.startswith(f"{archive}!")]
