"""A fix as the lines that it mends, beside the target's files that they would be in."""

from collections.abc import Callable, Sequence
from enum import Enum, auto
from functools import cached_property

from threatsift.detectors.patch.backports.comments import Code, is_commented_out
from threatsift.detectors.patch.backports.mended_lines import Spot, Text
from threatsift.detectors.patch.locations import is_source
from threatsift.engine.history.branches.files import TargetFiles
from threatsift.engine.history.project import Project
from threatsift.inputs.commits.objects import FileChange

_MOST_SPOTS = 200


class Effect(Enum):
    """What a cherry-pick would do to one file."""

    NOTHING = auto()
    CHANGE = auto()
    CLASH = auto()


class Fix:
    """One commit. Everything is worked out when it is first needed."""

    def __init__(self, project: Project, at: int) -> None:
        self._objects, self.at, self.id = project.objects, at, project.graph.ids[at]
        self.parent = f"{self.id}^"
        self.changes = [change for change in self._objects.list_changes(self.id) if change.before != change.after]
        # Tests and changelogs often differ between branches, and show nothing of the flaw.
        self.core = [change for change in self.changes if is_source(change.new_path)] or self.changes

    @cached_property
    def all_spots(self) -> list[tuple[FileChange, Spot]]:
        """The hunks of its core, in files that were there before."""
        spots: list[tuple[FileChange, Spot]] = []
        for change in self.core:
            if change.before and len(spots) < _MOST_SPOTS:
                before, after = Text(self._objects.read(change.before)), Text(self._objects.read(change.after))
                hunks = self._objects.list_hunks(before.content, after.content) or [(range(0), range(0))]
                spots += [(change, Spot(before, after, *hunk)) for hunk in hunks[:_MOST_SPOTS]]
        return spots[:_MOST_SPOTS]

    @cached_property
    def spots(self) -> list[tuple[FileChange, Spot]]:
        """The hunks by which its place can be known, or all of them if there are none."""
        return [each for each in self.all_spots if each[1].is_distinctive] or self.all_spots

    def is_mended_in(self, read: Callable[[FileChange], Text]) -> bool:
        """Say whether the files that `read` gives have all the lines that it adds, and none that it removes."""
        spots = [each for each in self.all_spots if each[1].added or each[1].removed]
        return bool(spots) and all(spot.is_mended_in(read(change)) for change, spot in spots)


class Comparison:
    """A fix and one target."""

    def __init__(self, project: Project, fix: Fix, files: TargetFiles) -> None:
        self._objects, self.fix, self.files = project.objects, fix, files
        self._paths: dict[FileChange, bytes | None] = {}

    def find_path(self, change: FileChange) -> bytes | None:
        """Return the target's path for a changed file, or None if it has no such file."""
        if change not in self._paths:
            self._paths[change] = self.files.find_path(self.fix.parent, change)
        return self._paths[change]

    def read(self, change: FileChange) -> Text:
        """Return the target's version of a changed file, which is empty if there is none."""
        path = self.find_path(change)
        return self.files.read(path) if path else Text(b"")

    def measure_effect(self, change: FileChange) -> Effect:
        """Return what the change would do to the target's version of its file."""
        path = self.find_path(change)
        return self.measure_effect_on(change, self.files.tree.read(path) if path else None)

    def measure_effect_on(self, change: FileChange, ours: bytes | None) -> Effect:
        """Return what the change would do to this content. None stands for a file that is not there."""
        before, after = (None if id is None else self._objects.read(id) for id in (change.before, change.after))
        if ours in (after, before):
            return Effect.NOTHING if ours == after else Effect.CHANGE
        if ours is None or before is None or after is None:
            return Effect.CLASH
        if b"\r" not in ours:
            before, after = before.replace(b"\r\n", b"\n"), after.replace(b"\r\n", b"\n")
        merged = self._objects.merge(ours, before, after)
        return Effect.CLASH if merged is None else Effect.NOTHING if merged == ours else Effect.CHANGE

    def find_place(self, spots: Sequence[tuple[FileChange, Spot]]) -> tuple[bytes, int] | None:
        """Return the target's file and line for the first of the spots that it has."""
        for change, spot in spots:
            path = self.find_path(change)
            if path and spot.is_in(self.files.read(path)):
                return path, spot.find_line_number(self.files.read(path))
        return None

    def find_moved(self) -> tuple[bytes, int] | None:
        """Return the file and line where the target has the mended lines under another path."""
        for _, spot in self.fix.spots:
            path = self.files.find_moved(self.fix.parent, spot.lines)
            if path:
                return path, spot.find_line_number(self.files.read(path))
        return None

    def list_untouched(self) -> list[FileChange]:
        """Return the files in which the target has some place just as it was before the fix."""
        spots = (each for each in self.fix.spots if each[1].is_distinctive and (each[1].added or each[1].removed))
        return list(dict.fromkeys(change for change, spot in spots if spot.is_untouched_in(self.read(change))))

    def find_commented_out(self) -> bytes | None:
        """Return a source file of the target in which a line that the fix adds is commented out."""
        for change in self.fix.core:
            path = self.find_path(change) if change.after and is_source(change.new_path) else None
            if path:
                versions = (
                    self._objects.read(change.before),
                    self._objects.read(change.after),
                    self.read(change).content,
                )
                if versions[2] not in versions[:2] and is_commented_out(*(Code(path, each) for each in versions)):
                    return path
        return None
