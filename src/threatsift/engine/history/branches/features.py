"""Showing that the feature which a fix mends did not yet exist in a target.

That the mended lines are younger than the target proves nothing: they may replace older lines with the same flaw, or be
a first attempt at the same fix. So each is followed back through its rewordings, and must start in a commit that the
target lacks, that hardly removes anything, and that is no repair and no rewrite.
"""

import re
from collections.abc import Sequence
from difflib import get_close_matches
from enum import Enum, auto

from threatsift.detectors.patch.backports.diffs import split_diff
from threatsift.detectors.patch.backports.mended_lines import Spot, squeeze_lines
from threatsift.detectors.patch.locations import is_source
from threatsift.engine.history.branches.fixes import Comparison
from threatsift.engine.history.branches.targets import Target
from threatsift.engine.history.origins import Origin, Origins
from threatsift.inputs.commits.huge_diffs import MAX_DIFF_BYTES

_MOST_SPOTS, _LINES_OF_A_SPOT, _MOST_REWORDINGS, _LIKENESS = 30, 2, 6, 0.7
# A feature removes at most this share of the lines that it adds. Within an old function, it has at least so many.
_REMOVED_SHARE, _FEWEST_LINES = 0.3, 10
_NO_FEATURE = re.compile(
    r"(?i)\b(?:fix|avoid|prevent|check|secur|protect|harden|defen|mitigat|validat|verif|limit|reject|restrict|escap|cve"
    r"|overflow|crash|refactor|rewrit|re-?implement|rework|redesign|reorg|mov(?:e|ing)|split|extract|factor|replac|renam"
    r"|migrat|switch|revert|instead|duplicate|copy of|remov|strip|drop|disab|disallow|den(?:y|ie)|block\b|don't|do not"
    r"|saniti|guard|ensur)"
)
# A first attempt at the same fix may say so only in the body of its message.
_SECURITY_FIX = re.compile(r"(?i)vulnerab|\bcve-\d|ghsa-|attacker|exploit|security (?:fix|issue|advisor|flaw|risk)")


class _Age(Enum):
    # The target may have it in an earlier form.
    OLD = auto()
    # It was written after the fork, but not as a new feature.
    UNCLEAR = auto()


class FeatureFinder:
    """Looks for the later features that a fix mends, for one target."""

    def __init__(self, target: Target, origins: Origins) -> None:
        self._target, self._project, self._origins = target, target.project, origins

    def find(self, comparison: Comparison) -> list[int]:
        """Return the commits that added the code of every hunk after the fork, or none if that cannot be shown."""
        fix, features = comparison.fix, []
        if not self._target.bases or len(fix.spots) > _MOST_SPOTS or not comparison.files.is_whole:
            return []
        for change, spot in fix.spots:
            lines = spot.list_function_lines()
            if not is_source(change.path) or (len(lines) > 2 and comparison.files.list_holding(lines, 0.6)):
                return []
            feature = self._find_for_spot(Origin(self._project.graph.parents[fix.at][0], change.path), spot)
            if feature is None:
                return []
            features.append(feature)
        return list(dict.fromkeys(features))

    def find_for_names(self, fix: int, names: Sequence[bytes]) -> int | None:
        """Return a later feature that defined one of these names, as the parent of `fix` has them."""
        parents = self._project.graph.parents[fix]
        births = (origin.at for parent in parents[:1] for origin in self._origins.find_definitions(parent, names))
        return next((at for at in births if self._target.lacks(at) and self._is_feature(at, _FEWEST_LINES)), None)

    def _find_for_spot(self, start: Origin, spot: Spot) -> int | None:
        traces = [self._trace(start, line) for line in sorted(spot.lines, key=len, reverse=True)[:_LINES_OF_A_SPOT]]
        if _Age.OLD in traces:
            return None
        # Outside a function, what counts is the birth of the file.
        birth = self._origins.find_name(*start, spot.function[0]) if spot.function else self._origins.find(*start, bool)
        if birth and self._target.lacks(birth.at) and self._is_feature(birth.at, 1):
            return birth.at
        features = [each for each in traces if isinstance(each, int)]
        return features[0] if features and len(features) == len(traces) else None

    def _trace(self, start: Origin, line: bytes) -> int | _Age:
        """Follow a line back through its rewordings, and return the feature that it starts in, if it does."""
        for _ in range(_MOST_REWORDINGS):
            origin = self._origins.find_line(*start, line)
            if origin is None or not self._target.lacks(origin.at) or self._project.graph.is_root[origin.at]:
                return _Age.OLD
            files = [file for file in split_diff(self._project.read_diff(origin.at)) if is_source(file.path)]
            removed = {old: file.old_path for file in files for old in squeeze_lines(b"\n".join(file.removed))}
            earlier = get_close_matches(line[:200], [old for old in removed if len(old) <= 200], 1, _LIKENESS)
            if not earlier:
                return origin.at if self._is_feature(origin.at, _FEWEST_LINES) else _Age.UNCLEAR
            start, line = Origin(self._project.graph.parents[origin.at][0], removed[earlier[0]]), earlier[0]
        return _Age.OLD

    def _is_feature(self, at: int, fewest_lines: int) -> bool:
        diff = self._project.read_diff(at)
        files = [file for file in split_diff(diff) if is_source(file.path)]
        added, removed = sum(len(file.added) for file in files), sum(len(file.removed) for file in files)
        is_whole = len(diff) < MAX_DIFF_BYTES - 1000
        is_addition = added >= fewest_lines and removed <= _REMOVED_SHARE * added
        graph = self._project.graph
        is_repair = _NO_FEATURE.search(graph.get_subject(at)) or _SECURITY_FIX.search(graph.messages[at])
        return is_whole and is_addition and not is_repair
