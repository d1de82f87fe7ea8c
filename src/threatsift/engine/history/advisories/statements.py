"""What a publisher's versions and commits say of one target, and how far each statement can be trusted."""

import posixpath
import re
from functools import cached_property
from typing import NamedTuple

from threatsift.detectors.patch.advisories.references import find_commit_of_version, name_project
from threatsift.detectors.patch.advisories.versions import Release, Version, parse_version
from threatsift.detectors.patch.backports.mended_lines import Text
from threatsift.engine.history.advisories.windows import list_fixed_releases, list_own_ranges, list_tagged_packages
from threatsift.engine.history.branches.backports import Backports
from threatsift.engine.history.branches.fixes import Fix
from threatsift.records.commits.advisories import OsvRecord, VersionRange

# A target that has this share of a commit's new lines is taken to have the commit.
_SHARE_OF_LINES = 0.6


class Exclusion(NamedTuple):
    """The publisher's word that a target is older than the flaw."""

    reason: str
    # Why it should not be believed where the target has the code that the fix mends.
    doubt: str | None = None
    # Whether the doubt stands even where that code is not found.
    is_unusable: bool = False


class Statements:
    """The statements of one advisory on one target.

    `introduced` and `fixed_at` are the record's commits, as far as the repository has them.
    """

    def __init__(self, backports: Backports, record: OsvRecord, introduced: list[int], fixed_at: list[int]) -> None:
        self._backports, self._target, self._record = backports, backports.target, record
        self._project, self._graph = backports.target.project, backports.target.project.graph
        self._introduced, self._fixed_at = introduced, fixed_at
        self._ranges = list_own_ranges(self._project, record)
        self._fixed_releases = list_fixed_releases(self._project, record)

    @cached_property
    def releases(self) -> list[Release]:
        """The newest release in the history of each of the target's bases."""
        families = {release.family for release in self._fixed_releases}
        held = [self._target.list_releases(base) for base in self._target.bases]
        own = [[each for each in releases if each.family in families] or releases for releases in held]
        return [releases[-1] for releases in own] if all(own) else []

    @property
    def is_release(self) -> bool:
        """Whether the target is a release, and not a branch that went on from one."""
        tagged = [self._graph.tags[release.tag] for release in self.releases]
        return self._target.is_exact and not self._target.patches and bool(tagged) and tagged == self._target.bases

    def explain_inclusion(self, needs_start: bool) -> str | None:
        """Say how the record calls the target affected. With `needs_start`, "all earlier versions" does not count."""
        held = next((at for at in self._introduced if self._target.holds(at)), None)
        if held is not None:
            return f"it has {self._graph.ids[held][:12]}, with which the advisory says that the flaw came in"
        ranges = [each for each in self._ranges if each.introduced or not needs_start]
        covered = [any(_covers(each, release.version) for each in ranges) for release in self.releases]
        if ranges == self._ranges:
            listed = set(map(self._project.releases.find, self._record.versions))
            covered = [
                is_covered or release in listed for is_covered, release in zip(covered, self.releases, strict=True)
            ]
        return f"the advisory calls {self.releases[0].tag} affected" if covered and all(covered) else None

    def explain_fixed(self) -> str | None:
        """Say how the record calls the target fixed by its version, if it does."""
        # Where the tags fit the versions of several packages, the fix of one says nothing of the others.
        is_ambiguous = len(set(map(name_project, list_tagged_packages(self._project, self._ranges)))) > 1
        ranges = [each for each in self._ranges if each.introduced or is_ambiguous]
        if any(_covers(each, release.version) for each in ranges for release in self.releases):
            return None
        for fixed in reversed(self._fixed_releases):
            at = self._graph.tags[fixed.tag]
            # A higher version that came out before the fix cannot have it.
            is_later = [
                each.family == fixed.family
                and each.version > self._fixed_releases[-1].version
                and self._graph.times_s[self._graph.tags[each.tag]] > self._graph.times_s[at]
                for each in self.releases
            ]
            if self._target.holds(at) or (is_later and all(is_later)):
                return f"the advisory says that {fixed.tag} fixed it, and this is that release or a later one"
        pseudo = (self._project.find_cited(find_commit_of_version(each.fixed or "") or "") for each in self._ranges)
        ends = [*self._fixed_at, *(at for at in pseudo if at is not None)]
        # Where a flaw came back, only the last of its fixes counts.
        last = [at for at in ends if not any(other != at and self._graph.holds(other, at) for other in ends)]
        held = next(filter(self._target.holds, last), None)
        return None if held is None else f"the advisory calls it fixed as of {self._graph.ids[held][:12]}"

    def find_exclusion(self, fixes: list[int]) -> Exclusion | None:
        """Return the publisher's word that the target is older than the flaw, by a commit or else by a version."""
        if self.explain_inclusion(needs_start=True):
            return None
        return self._exclude_by_commit(fixes) or self._exclude_by_version()

    def _exclude_by_commit(self, fixes: list[int]) -> Exclusion | None:
        introduced = self._introduced
        if not introduced or len(introduced) < len(self._record.introduced_commits):
            return None
        parts = [part for at in introduced for part in (at, *self._graph.list_merged(at))]
        if not all(map(self._target.lacks, parts)) or any(map(self._has_lines_of, parts)):
            return None
        reason = f"it lacks {self._graph.ids[introduced[0]][:12]}, with which the advisory says that the flaw came in"
        if self._record.is_introduction_inexact:
            return Exclusion(reason, "the bisection that found that commit was inexact", is_unusable=True)
        if self._list_file_names(parts).isdisjoint(self._list_file_names(fixes)):
            return Exclusion(reason, "that commit changes no file that the fix does")
        return Exclusion(reason)

    def _exclude_by_version(self) -> Exclusion | None:
        starts = [(parse_version(each.introduced or ""), each) for each in self._ranges]
        if not starts or not self.releases or self._graph.is_cut or not all(version for version, _ in starts):
            return None
        start, lowest = min(((version, each) for version, each in starts if version), key=lambda each: each[0])
        releases = self._project.releases
        first = releases.find(lowest.introduced or "", lowest.package) or releases.find_next(lowest.introduced or "")
        if first is None or any(release.version >= start for release in self.releases):
            return None
        # A branch that forked while that release was in the making may have the flaw.
        earlier = [self._graph.tags[each.tag] for each in releases.list_earlier(first)]
        new = self._graph.select([self._graph.tags[first.tag]], earlier)
        if not set(self._graph.select(self._target.bases).tolist()).isdisjoint(new.tolist()):
            return None
        reason = (
            f"the advisory says that the flaw came with {lowest.introduced}, which is after {self.releases[-1].tag}"
        )
        end = parse_version(lowest.fixed or lowest.last_affected or "")
        is_series_start = len(start.numbers) <= 2 and end is not None and end.series == start.series
        is_module_start = len(start.numbers) == 1 and bool(re.search(r"/v\d+$", lowest.package))
        if is_series_start or is_module_start:
            doubt = "that may only be the oldest series that was still supported"
            return Exclusion(reason, doubt, is_unusable=is_module_start or len(starts) > 1)
        return Exclusion(reason, None if self.is_release else "a branch may have picked the flaw up")

    def _has_lines_of(self, at: int) -> bool:
        """Say whether the target's files have what a commit added, as after an import or a squashed backport."""
        comparison, found = self._backports.compare(at), list[bool]()
        for change in comparison.fix.core[:20]:
            before, after = (Text(self._project.objects.read(id)) for id in (change.before, change.after))
            lines = set(after.list_distinctive(range(len(after.lines)))) - before.counts.keys()
            found += (line in comparison.read(change).counts for line in lines)
        return bool(found) and sum(found) >= _SHARE_OF_LINES * len(found)

    def _list_file_names(self, commits: list[int]) -> set[bytes]:
        return {posixpath.basename(change.new_path) for at in commits for change in Fix(self._project, at).core}


def _covers(stated: VersionRange, version: Version) -> bool:
    start, fixed, last = (parse_version(text or "") for text in (stated.introduced, stated.fixed, stated.last_affected))
    if (stated.fixed and not fixed) or (stated.last_affected and not last):
        return False
    return (not start or start <= version) and (not fixed or version < fixed) and (not last or version <= last)
