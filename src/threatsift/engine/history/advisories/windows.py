"""Where in the history a fix must be, by what the advisory says of versions and dates."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from threatsift._util.arrays import Array
from threatsift._util.phrases import join_words
from threatsift.detectors.patch.advisories.references import find_commit_of_version, name_project
from threatsift.detectors.patch.advisories.versions import Release
from threatsift.engine.history.advisories.named_fixes import NamedFixes
from threatsift.engine.history.project import Project
from threatsift.records.commits.advisories import OsvRecord, VersionRange

_MOST_WINDOWS, _MOST_WIDENINGS, _BEFORE_PSEUDO_VERSION, _NEIGHBOURS = 6, 3, 30, 40


class CommitWindow(NamedTuple):
    """The commits among which to look. There is a run of them, the newest first, for each release that has the fix."""

    runs: list[Array]
    description: str
    # Commits of the releases next to these, since publishers are sometimes off by one.
    neighbours: Array = np.zeros(0, np.int64)


def list_own_ranges(project: Project, record: OsvRecord) -> list[VersionRange]:
    """Return the record's ranges for the packages that this project releases, as far as its name and tags tell."""
    named = [each for each in record.ranges if project.name and name_project(each.package) == project.name]
    ranges = named or record.ranges
    packages = list_tagged_packages(project, ranges)
    return [each for each in ranges if each.package in packages or not packages]


def list_tagged_packages(project: Project, ranges: Sequence[VersionRange]) -> set[str]:
    """Return the packages for which one of these ranges ends at a version that the project has tagged."""
    ends = ((each.package, text) for each in ranges for text in (each.fixed, each.last_affected) if text)
    return {package for package, text in ends if project.releases.find(text, package)}


def list_fixed_releases(project: Project, record: OsvRecord) -> list[Release]:
    """Return the releases that the record calls fixed. For one that was never tagged, the next one stands in."""
    ranges = [each for each in list_own_ranges(project, record) if not find_commit_of_version(each.fixed or "")]
    exact = [project.releases.find(each.fixed, each.package) for each in ranges if each.fixed]
    later = [project.releases.find_next(each.fixed, each.package) for each in ranges if each.fixed]
    return sorted(set(filter(None, exact)) or set(filter(None, later)))


def find_window(project: Project, record: OsvRecord, named: NamedFixes, chosen: Array | None) -> CommitWindow:
    """Return the narrowest window that the record allows. `chosen` holds the commits of `--range`, if it was given."""
    graph = project.graph
    window = _find_by_version(project, record, named)
    if window and chosen is None:
        return window
    if window and chosen is not None:
        runs = [run[np.isin(run, chosen)] for run in window.runs]
        if any(map(len, runs)):
            return CommitWindow(runs, window.description, window.neighbours[np.isin(window.neighbours, chosen)])
        return CommitWindow([chosen], f"in the range, which leaves out those {window.description}")
    affected = filter(None, (project.releases.find(text, "".join(record.packages[:1])) for text in record.versions))
    commits = graph.select(graph.refs.values(), [graph.tags[release.tag] for release in affected])
    if chosen is not None:
        later = chosen[np.isin(chosen, commits)]
        return CommitWindow([later if len(later) else chosen], "in the range")
    return CommitWindow([commits], "after the affected releases" if record.versions else "of the whole history")


def _find_by_version(project: Project, record: OsvRecord, named: NamedFixes) -> CommitWindow | None:
    graph, releases, ranges = project.graph, project.releases, list_own_ranges(project, record)
    fixed = list_fixed_releases(project, record)
    fixed = fixed or [each for each in releases.all if graph.tags[each.tag] in named.fixed_at]
    after = (releases.find_next(each.last_affected, each.package) for each in ranges if each.last_affected)
    fixed = (fixed or sorted(set(filter(None, after))))[-_MOST_WINDOWS:]
    if fixed:
        runs = [_list_new_commits(project, release) for release in fixed]
        neighbours = np.concatenate([_list_neighbours(project, release) for release in fixed])
        return CommitWindow(runs, f"new in {join_words([release.tag for release in fixed])}", neighbours)
    pseudo = (project.find_cited(find_commit_of_version(each.fixed or "") or "") for each in ranges)
    for tip in [*named.fixed_at, *(at for at in pseudo if at is not None)]:
        run = [tip]
        for at in run:
            run += [parent for parent in graph.parents[at] if parent not in run and len(run) < _BEFORE_PSEUDO_VERSION]
        return CommitWindow([np.array(run)], f"up to {graph.ids[tip][:12]}")
    return None


def _list_neighbours(project: Project, release: Release) -> Array:
    """Return the last commits before a release's own, and the first ones after it."""
    graph, tip = project.graph, project.graph.tags[release.tag]
    before = np.setdiff1d(graph.select([tip]), _list_new_commits(project, release), assume_unique=True)
    later = [each for each in project.releases.all if each.version > release.version and each.family == release.family]
    after = graph.select([graph.tags[each.tag] for each in later[:2]], [tip])
    return np.concatenate([before[:_NEIGHBOURS], after[-_NEIGHBOURS:]])


def _list_new_commits(project: Project, release: Release) -> Array:
    """Return the commits that a release has and no earlier one. If it has none, those of the release before."""
    graph, tip = project.graph, project.graph.tags[release.tag]
    earlier = [graph.tags[each.tag] for each in project.releases.list_earlier(release)]
    earlier = [at for at in earlier if not graph.holds(at, tip)]
    for _ in range(_MOST_WIDENINGS):
        commits = graph.select([tip], earlier)
        if not graph.is_merge[commits].all():
            break
        earlier = earlier[:-1]
    return commits
