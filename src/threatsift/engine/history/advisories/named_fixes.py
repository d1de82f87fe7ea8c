"""The fixes that an advisory names, and those that name it."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from threatsift.detectors.patch.advisories import references
from threatsift.detectors.patch.announcements import list_advisory_ids
from threatsift.engine.history.advisories.changelogs import Changelogs
from threatsift.engine.history.project import Project
from threatsift.records.commits.advisories import OsvRecord

_MOST_MENTIONS, _MOST_IDS_IN_MESSAGE = 60, 6
_RELEASE_SUBJECT = re.compile(
    r"(?i)^(?:\w+: )?(?:(?:prepare|bump|tag|new|releas\w*|version|to|for|the|set|update)\W+)*"
    r"(?:[\w-]+[ -])?v?\d+\.\d[\w.+-]*(?:\W+(?:release\w*|version|final|#\d+))*\W*$"
)
_NO_FIX = re.compile(
    r"(?i)^revert (?!.revert)|^(?:\S+: )?(?:bump|update|upgrade) \S+ (?:from|to) v?\d"
    r"|\b(?:not|n't) (?:\w+ ){0,2}(?:affected by|vulnerable to|fix|address)\W+(?:CVE|GHSA)"
    r"|\b(?:similar to|unrelated to|unlike|variant of)\W+(?:CVE|GHSA)"
)


@dataclass
class NamedFixes:
    """What the names in an advisory lead to."""

    # How each fix was found.
    ways: dict[int, str] = field(default_factory=dict)
    # Those of the fixes that the record itself gives by their ids.
    stated: set[int] = field(default_factory=set)
    # The commits at which the record calls the flaw fixed, also where they only mark a release.
    fixed_at: list[int] = field(default_factory=list)
    # Commits that name the advisory but change no code, and what they and the changelogs say of it.
    clues: list[int] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    # The ids that the record gives for its fix, and that the repository lacks.
    absent: list[str] = field(default_factory=list)


class FixFinder:
    """A look-up of advisories in one project. `commits` has the commit that each id in a record leads to, if any."""

    def __init__(self, project: Project, commits: dict[str, str | None], own_names: Iterable[str]) -> None:
        self._project, self._graph, self._commits = project, project.graph, commits
        self._own_names = set(own_names)
        self._changelogs = Changelogs(project, project.default_tip)

    def find(self, record: OsvRecord) -> NamedFixes:
        """Follow a record's commits, links and ids to its fixes, the surest way first."""
        named, graph = NamedFixes(), self._graph
        linked = references.list_commit_ids(record)
        named.fixed_at = self.locate(record.fixed_commits)
        named.absent = [id for id in record.fixed_commits if not self.locate([id])]
        # A record that was converted from a CVE gives the commit of the release as its fix.
        tagged = set(named.fixed_at) & set(graph.tags.values())
        for at in dict.fromkeys([*(at for at in named.fixed_at if at not in tagged), *self.locate(linked)]):
            self._add(named, [at], "the advisory names the commit")
        named.stated = set(named.ways)
        if not named.ways:
            projects = self._own_names | references.list_project_names(record)
            projects |= references.list_linked_projects(record, [id for id in linked if self._commits.get(id)])
            for pattern, kind, number in dict.fromkeys(references.list_citations(record, projects)):
                self._add_mentions(
                    named, graph.search(pattern, number), f"the advisory links to {kind} {number}, which the fix cites"
                )
        pattern = references.cite_names(record.names)
        self._add_mentions(named, graph.search(pattern), "the commit's message names it")
        self._add(named, [at for tag, at in graph.tags.items() if re.search(pattern, tag)], "a tag names it")
        if not named.ways:
            self._follow_changelogs(named, pattern)
        if not named.ways:
            self._add(named, [at for at in tagged if not graph.is_merge[at]], "the advisory names the commit")
            named.stated = set(named.ways)
        if not named.ways:
            # A fix may be in a file of data or settings. What the record itself names is taken at its word.
            plain = [
                at for at in (*named.fixed_at, *self.locate(linked)) if at not in tagged and not graph.is_merge[at]
            ]
            plain = [at for at in plain if not _is_release(self._project, at)]
            named.stated = set(filter(self._project.changes_more_than_documents, plain))
            named.ways = dict.fromkeys(named.stated, "the advisory names the commit")
        return named

    def locate(self, ids: Iterable[str]) -> list[int]:
        """Return those of a record's commits that the repository has."""
        found = (self._graph.positions.get(self._commits.get(id) or "") for id in ids)
        return [at for at in found if at is not None]

    def _add_mentions(self, named: NamedFixes, commits: Sequence[int], way: str) -> None:
        for at in commits[-_MOST_MENTIONS:]:
            message = self._graph.messages[at]
            if _NO_FIX.search(message) or len(list_advisory_ids(message.encode())) > _MOST_IDS_IN_MESSAGE:
                continue
            is_merged = self._graph.is_merge[at] and "message" in way
            if not self._add(named, [at], "the merge of its pull request names it" if is_merged else way):
                named.clues.append(at)
                named.notes.append(self._graph.get_subject(at))

    def _follow_changelogs(self, named: NamedFixes, pattern: str) -> None:
        for entry in self._changelogs.find_entries(pattern):
            named.notes.append(entry.text)
            if entry.at is not None:
                named.clues.append(entry.at)
            if any(self._add(named, commits, way) for commits, way in self._changelogs.follow(entry)):
                return

    def _add(self, named: NamedFixes, commits: Iterable[int], way: str) -> bool:
        fixes = list_code_changes(self._project, commits)
        for at in fixes:
            named.ways.setdefault(at, way)
        return bool(fixes)


def list_code_changes(project: Project, commits: Iterable[int]) -> list[int]:
    """Return those commits that change code and are no release. A merge stands for the commits that it brings in."""
    graph = project.graph
    parts = [part for at in commits for part in (graph.list_merged(at) if graph.is_merge[at] else [at])]
    return project.keep_code_changes([at for at in parts if not _is_release(project, at)])


def _is_release(project: Project, at: int) -> bool:
    return bool(_RELEASE_SUBJECT.search(project.graph.get_subject(at)[:200]))
