"""Whether a branch has each fix, needs it, and would take it."""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from threatsift.detectors.patch.backports.mended_lines import Spot, Text
from threatsift.detectors.patch.locations import is_source
from threatsift.engine.history.branches.files import BranchFiles, UnsearchedError
from threatsift.engine.history.branches.log import BranchLog, Carrier
from threatsift.inputs.commits.git import Git
from threatsift.inputs.commits.objects import FileChange, Objects
from threatsift.records.backports import APPLIES, CONFLICTS, NOT_AFFECTED, PRESENT

# What a cherry-pick would do to one file.
_NOTHING, _CHANGE, _CLASH = range(3)
_MOST_SPOTS = 200
_LINKS = {
    "ancestry": "it is in the branch's history",
    "trailer": "a cherry-pick trailer links it to {}",
    "patch id": "{} makes the same change",
}


class Backport(NamedTuple):
    status: str
    reason: str
    # The branch's file and line that it mends.
    place: tuple[bytes, int] | None = None


class Backports:
    def __init__(self, git: Git, objects: Objects, tip: str, fixes: Sequence[str]) -> None:
        self._objects, self._tip, self._fixes = objects, tip, fixes
        self._log, self._files = BranchLog(git, tip, fixes), BranchFiles(objects, tip)
        self._changes = objects.changes(fixes)

    def all(self) -> dict[str, Backport]:
        found: dict[str, Backport] = {}
        while True:
            for fix in self._fixes:
                with suppress(UnsearchedError):
                    found[fix] = found.get(fix) or self._judged(fix)
            if not (waiting := [fix for fix in self._fixes if fix not in found]):
                return found
            self._files.search({change.path for fix in waiting for change in self._changes[fix]})

    def _judged(self, fix: str) -> Backport:
        lost = ""
        for carrier in self._log.carriers(fix):
            if carrier.reverted_by:
                lost = f"{carrier.reverted_by[:12]} reverted it; "
            elif self._still_holds(fix, carrier):
                return Backport(PRESENT, _LINKS[carrier.link].format(carrier.id[:12]))
            elif carrier.has_same_subject:
                lost = lost or "the branch had it, but its lines were undone; "
        backport = self._by_content(fix)
        return backport if backport.status == PRESENT else backport._replace(reason=lost + backport.reason)

    def _still_holds(self, fix: str, carrier: Carrier) -> bool:
        """A revert need not say so: the fix is undone if its lines are gone and it would apply again."""
        changes = self._changes[fix] if carrier.link != "trailer" else self._objects.changes([carrier.id])[carrier.id]
        edits = [change for change in _core(changes) if change.before and change.after]
        for change in edits:
            ours = self._files.ids.get(change.new_path)
            if ours is None or ours == change.after:
                return True
            # Under another subject, the same lines may have been added to another function.
            if carrier.has_same_subject and self._has_added_lines(change, ours):
                return True
        return not edits or any(self._effect(each, self._files.ids[each.new_path]) != _CHANGE for each in edits)

    def _has_added_lines(self, change: FileChange, id: str) -> bool:
        before, after, ours = (Text(self._objects.content(each)) for each in (change.before, change.after, id))
        added = (at for at, line in enumerate(after.lines) if after.counts[line] > before.counts[line])
        return any(ours.counts[line] > before.counts[line] for line in after.telling(added))

    def _by_content(self, fix: str) -> Backport:
        changes = [change for change in self._changes[fix] if change.before != change.after]
        core, paths = _core(changes), self._paths(fix, changes)
        effects = {change: self._effect(change, self._files.ids.get(paths[change] or b"")) for change in changes}
        if core and all(effects[change] == _NOTHING for change in core):
            if self._was_never_needed(fix, core):
                return Backport(NOT_AFFECTED, "the lines that it mends came after the branch forked")
            return Backport(PRESENT, "the branch's files already have this change")
        clashes = [paths[change] or change.path for change in changes if effects[change] == _CLASH]
        spots = [(change, spot) for change in core if change.before for spot in self._spots(change)][:_MOST_SPOTS]
        spots = [each for each in spots if each[1].is_telling] or spots
        place = self._place(spots, paths)
        if not clashes:
            return Backport(APPLIES, "it merges cleanly", place)
        if place or not spots or all(effects[change] != _CLASH for change in core):
            return Backport(CONFLICTS, f"it does not merge into {_named(clashes)}", place)
        if place := self._moved(fix, [spot for _, spot in spots]):
            return Backport(CONFLICTS, f"the lines that it mends are in {_named([place[0]])}", place)
        return Backport(NOT_AFFECTED, "the lines that it mends are absent")

    def _paths(self, fix: str, changes: Sequence[FileChange]) -> dict[FileChange, bytes | None]:
        paths = {}
        for change in changes:
            with suppress(UnsearchedError):  # so that one search serves all of them
                paths[change] = self._files.path_of(fix, change)
        if len(paths) < len(changes):
            raise UnsearchedError
        return paths

    def _effect(self, change: FileChange, ours: str | None) -> int:
        if ours in (change.after, change.before):
            return _NOTHING if ours == change.after else _CHANGE
        if None in (ours, change.before, change.after):
            return _CLASH
        content, before, after = map(self._objects.content, (ours, change.before, change.after))
        merged = self._objects.merged(content, before, after)
        return _CLASH if merged is None else _NOTHING if merged == content else _CHANGE

    def _was_never_needed(self, fix: str, core: Sequence[FileChange]) -> bool:
        """Whether the fix only takes back what was done after the fork."""
        fork = self._objects.fork(fix, self._tip)
        ids = self._objects.tree(fork) if fork and fork != fix else None
        return ids is not None and all(self._effect(change, ids.get(change.path)) == _NOTHING for change in core)

    def _spots(self, change: FileChange) -> list[Spot]:
        before, after = Text(self._objects.content(change.before)), Text(self._objects.content(change.after))
        hunks = self._objects.hunks(before.content, after.content)
        return [Spot(before, after, hunk) for hunk in hunks[:_MOST_SPOTS] or [range(0)]]

    def _place(
        self, spots: Sequence[tuple[FileChange, Spot]], paths: dict[FileChange, bytes | None]
    ) -> tuple[bytes, int] | None:
        last, ours = None, Text(b"")
        for change, spot in spots:
            if path := paths[change]:
                last, ours = path, ours if path == last else self._text(path)
                if spot.is_in(ours):
                    return path, spot.line_in(ours)
        return None

    def _moved(self, fix: str, spots: Sequence[Spot]) -> tuple[bytes, int] | None:
        self._files.ask([line for spot in spots for line in spot.lines])
        for spot in spots:
            if path := self._files.moved_to(fix, spot.lines):
                return path, spot.line_in(self._text(path))
        return None

    def _text(self, path: bytes) -> Text:
        return Text(self._objects.content(self._files.ids[path]))


def _core(changes: Sequence[FileChange]) -> list[FileChange]:
    """Tests and change logs often differ between branches, and show nothing of the flaw."""
    return [change for change in changes if is_source(change.new_path)] or list(changes)


def _named(paths: Sequence[bytes]) -> str:
    return b", ".join(paths[:3]).decode(errors="replace")[:300] + f" and {len(paths) - 3:,} more" * (len(paths) > 3)
