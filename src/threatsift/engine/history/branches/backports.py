"""Whether a target has a fix, needs it, and would take it."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple

from threatsift._util.phrases import quote
from threatsift.detectors.patch.backports.mended_lines import Text
from threatsift.engine.history.branches.carriers import find_carried
from threatsift.engine.history.branches.features import FeatureFinder
from threatsift.engine.history.branches.files import TargetFiles
from threatsift.engine.history.branches.fixes import Comparison, Effect, Fix
from threatsift.engine.history.branches.targets import Target
from threatsift.engine.history.origins import Origins
from threatsift.records.commits.backports import APPLIES, CONFLICTS, NOT_AFFECTED, PRESENT, UNKNOWN

_MOST_NAMED_FILES = 3


class Backport(NamedTuple):
    """Whether a target has a fix, and why that is thought."""

    status: str
    reason: str
    # The target's file and line that the fix mends.
    place: tuple[bytes, int] | None = None
    # Whether the target had the fix or a part of it, and lost it.
    is_lost: bool = False


class Backports:
    """Judges fixes against one target."""

    def __init__(self, target: Target, origins: Origins) -> None:
        self.target, self._project, self.origins = target, target.project, origins
        self._answers: dict[tuple[int, tuple[str, ...]], Backport] = {}
        self._features = FeatureFinder(target, origins)
        self._files = TargetFiles(self._project.objects, target.tree)
        self.compare: Callable[[int], Comparison] = lru_cache(16)(
            lambda at: Comparison(self._project, Fix(self._project, at), self._files)
        )

    def judge(self, at: int, names: Sequence[str] = ()) -> Backport:
        """Judge the commit `at`. `names` are the ids of the advisory that it fixes, if its message lacks them."""
        key = at, tuple(names)
        if key not in self._answers:
            self._answers[key] = self._judge_anew(at, names)
        return self._answers[key]

    def explain_later(self, at: int, functions: Sequence[str]) -> str | None:
        """Say that one of the functions in which a crash happens came with a later feature, if one did."""
        lacking = [name.encode() for name in functions if not self._files.has_word(name.encode())]
        found = self._features.find_for_names(at, lacking) if self._files.is_whole else None
        return None if found is None else f"the crash is in a feature that came later, {self._name_feature(found)}"

    def _name_feature(self, at: int) -> str:
        return f"as new code in {self._project.graph.ids[at][:12]} {quote(self._project.graph.get_subject(at))}"

    def _judge_anew(self, at: int, names: Sequence[str]) -> Backport:
        comparison = self.compare(at)
        disabled = comparison.find_commented_out()
        if disabled:
            path, line = comparison.find_place(comparison.fix.spots) or (disabled, 1)
            reason = f"its lines are commented out in {_name_files([disabled])}"
            return Backport(CONFLICTS, reason, (self.target.root + path, line), is_lost=True)
        carried = find_carried(self.target, comparison, names)
        if carried.is_present:
            return Backport(PRESENT, carried.reason)
        backport = self._judge_content(comparison)
        if backport.place:
            backport = backport._replace(place=(self.target.root + backport.place[0], backport.place[1]))
        if not carried.reason or backport.status in (PRESENT, NOT_AFFECTED):
            return backport
        return backport._replace(reason=f"{carried.reason}; {backport.reason}", is_lost=True)

    def _judge_content(self, comparison: Comparison) -> Backport:
        fix = comparison.fix
        effects = {change: comparison.measure_effect(change) for change in fix.core}
        has_files = any(map(comparison.find_path, fix.core))
        clashes_in_core = Effect.CLASH in effects.values()
        is_unchanged = has_files and all(effect == Effect.NOTHING for effect in effects.values())
        if is_unchanged or (clashes_in_core and fix.is_mended_in(comparison.read)):
            if self._was_never_needed(comparison):
                return Backport(NOT_AFFECTED, "it takes back a change that the branch never had")
            return Backport(PRESENT, "the files already have this change")
        effects |= {change: comparison.measure_effect(change) for change in fix.changes if change not in effects}
        clashes = [
            comparison.find_path(each) or each.path for each, effect in effects.items() if effect == Effect.CLASH
        ]
        place = comparison.find_place(fix.spots)
        if not clashes and Effect.CHANGE in effects.values():
            return Backport(APPLIES, "it merges cleanly", place)
        if clashes and (place or not fix.spots or not clashes_in_core):
            return Backport(CONFLICTS, f"it does not merge into {_name_files(clashes)}", place)
        features = self._features.find(comparison)
        if features:
            copies = (self._files.find_renamed_copy(spot) for _, spot in fix.spots)
            copy = next(filter(None, copies), None)
            if copy:
                return Backport(UNKNOWN, f"the code that it mends came later, but {_name_files([copy])} has its like")
            return Backport(NOT_AFFECTED, f"the feature that it mends came later, {self._name_feature(features[0])}")
        place = comparison.find_moved()
        if place:
            return Backport(CONFLICTS, f"the lines that it mends are in {_name_files([place[0]])}", place)
        return Backport(UNKNOWN, "the lines that it mends were not found, but older code may have the same flaw")

    def _was_never_needed(self, comparison: Comparison) -> bool:
        """Say whether the fix only takes back what upstream did after the target forked."""
        objects, fix = self._project.objects, comparison.fix
        fork = self.target.bases and objects.find_fork(fix.id, self._project.graph.ids[self.target.bases[0]])
        if not fork or fork == fix.id:
            return False
        effects = (comparison.measure_effect_on(each, objects.read_file(fork, each.path)) for each in fix.core)
        return all(effect == Effect.NOTHING for effect in effects) or fix.is_mended_in(
            lambda change: Text(objects.read_file(fork, change.path) or b"")
        )


def _name_files(paths: Sequence[bytes]) -> str:
    text = b", ".join(paths[:_MOST_NAMED_FILES]).decode(errors="replace")[:300]
    return f"{text} and {len(paths) - _MOST_NAMED_FILES:,} more" if len(paths) > _MOST_NAMED_FILES else text
