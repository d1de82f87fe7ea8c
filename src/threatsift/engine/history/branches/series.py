"""The commits that belong with a fix: the rest of its pull request, its follow-ups, and what it builds on."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from threatsift.engine.history.branches.backports import Backports
from threatsift.engine.history.branches.fixes import Comparison
from threatsift.engine.history.project import Project
from threatsift.records.commits.backports import APPLIES, MISSING

_FOLLOW_UP = re.compile(
    r"(?i)\bfixes:|follow.?up|regress|incomplete|introduced|broke|amend|fix(?:es)? (?:for |up )?(?:commit )?[0-9a-f]{7}"
)
_USED_NAME = re.compile(rb"\b([A-Za-z_]\w{3,80})(?=\s?\()|\b([A-Z][A-Z0-9]*_[A-Z0-9_]{1,80})\b")
_MOST_FOLLOW_UPS, _MOST_SPOTS, _MOST_NAMES, _MOST_DEPENDENCIES = 10, 5, 8, 5


class Picks(NamedTuple):
    """Commits that a target lacks, each list in the order in which to pick them."""

    all: list[int]
    dependencies: list[int]


def list_follow_ups(project: Project, fixes: Iterable[int]) -> list[int]:
    """Return the later commits that say that they mend one of these, by citing its id."""
    graph, known, found = project.graph, list(fixes), list[int]()
    for at in known:
        citing = [each for each in project.list_citing(graph.ids[at]) if each not in known and graph.holds(each, at)]
        mending = [each for each in citing if _FOLLOW_UP.search(graph.messages[each]) and not graph.is_merge[each]]
        new = [each for each in mending if not graph.get_subject(each).startswith("Revert")]
        for each in project.keep_code_changes(new)[: _MOST_FOLLOW_UPS - len(found)]:
            if set(project.list_copies(each)).isdisjoint(known):
                known.append(each)
                found.append(each)
    return found


def plan_picks(backports: Backports, fixes: Sequence[int], names: Sequence[str] = ()) -> Picks:
    """Return what the target lacks of these fixes, with their pull requests, follow-ups and dependencies."""
    project = backports.target.project
    missing = [at for at in fixes if backports.judge(at, names).status in MISSING]
    merges = {project.graph.find_merge(at) for at in missing}
    siblings = [each for merge in merges if merge is not None for each in project.graph.list_merged(merge)]
    related = dict.fromkeys([*project.keep_code_changes(siblings), *list_follow_ups(project, fixes)])
    series = {*missing, *(at for at in related if at not in fixes and backports.judge(at).status in MISSING)}
    needed = dict.fromkeys(each for at in missing for each in list_dependencies(backports, at))
    dependencies = [at for at in needed if at not in series][:_MOST_DEPENDENCIES]
    return Picks(sorted({*series, *dependencies}, reverse=True), sorted(dependencies, reverse=True))


def list_dependencies(backports: Backports, at: int) -> list[int]:
    """Return the missing commits that wrote the lines which this one changes, or defined the names that it uses."""
    if not backports.target.project.graph.parents[at]:
        return []
    comparison = backports.compare(at)
    found = [*_find_definers(backports, comparison)]
    if backports.judge(at).status != APPLIES:
        found += _find_writers(backports, comparison)
    return [each for each in dict.fromkeys(found) if backports.target.lacks(each)]


def _find_writers(backports: Backports, comparison: Comparison) -> Iterator[int]:
    graph = backports.target.project.graph
    for change, spot in comparison.fix.spots[:_MOST_SPOTS]:
        ours = comparison.read(change)
        line = next((line for line in spot.lines if line not in ours.counts), None)
        origin = line and backports.origins.find_line(graph.parents[comparison.fix.at][0], change.path, line)
        if origin and not graph.is_merge[origin.at]:
            yield origin.at


def _find_definers(backports: Backports, comparison: Comparison) -> Iterator[int]:
    project = backports.target.project
    code = b"\n".join(spot.added_code for _, spot in comparison.fix.all_spots)
    used = dict.fromkeys(map(b"".join, _USED_NAME.findall(code)))
    lacking = [name for name in used if not comparison.files.has_word(name)]
    wanted = [name for name in lacking if not re.search(rb"(?m)^(?:\S|\s*(?:def|fn) ).*\b%s\b" % name, code)]
    parent = project.graph.parents[comparison.fix.at][0]
    for origin in backports.origins.find_definitions(parent, wanted[:_MOST_NAMES]):
        if not project.graph.is_merge[origin.at]:
            yield origin.at
