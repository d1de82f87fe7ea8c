"""Adding what a repository knows to its commits before they are judged, and to the findings on them afterwards."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from threatsift._util.times import DAY_S
from threatsift.detectors.interface import Found
from threatsift.engine.history.branches.backports import Backport, Backports
from threatsift.engine.history.branches.series import plan_picks
from threatsift.engine.history.branches.targets import locate_target, open_targets
from threatsift.engine.history.carrying import carry_ids
from threatsift.engine.history.origins import Origins
from threatsift.engine.history.project import Project
from threatsift.engine.history.releases import find_first_releases
from threatsift.inputs.commits.git import Git, GitError
from threatsift.inputs.commits.history.graph import CommitGraph, read_refs
from threatsift.inputs.commits.objects import Objects
from threatsift.inputs.commits.repository import resolve_range
from threatsift.inputs.counts import ReadCounts
from threatsift.inputs.open_source import OpenSource
from threatsift.inputs.sources import Source
from threatsift.records.batches import Batch, CommitBatch
from threatsift.records.commits.backports import APPLIES, CONFLICTS, MISSING, NOT_AFFECTED, PRESENT, UNKNOWN, rank
from threatsift.records.findings import Finding
from threatsift.records.settings import Settings

# Without `--against`, the history is read back to this long before the range.
_MARGIN_S = 180 * DAY_S
_WORST_FIRST = (CONFLICTS, APPLIES, UNKNOWN, PRESENT, NOT_AFFECTED)


def judge_commits(
    opened: OpenSource,
    batches: Iterable[Batch],
    judge: Callable[[Iterable[Batch]], Iterable[Found]],
    settings: Settings,
) -> Iterator[Finding]:
    """Yield the findings that `judge` makes of a repository's batches, with what the repository adds to both."""
    with ExitStack() as resources:
        annotator = _Annotator(opened.source, settings, opened.counts, resources)
        yield from annotator.annotate(judge(annotator.carry_ids(batches)))


class _Annotator:
    """Serves the scan of one repository. What cannot be looked up stays null, and makes the input `partial`."""

    def __init__(self, source: Source, settings: Settings, counts: ReadCounts, resources: ExitStack) -> None:
        self._settings, self._counts, against = settings, counts, settings.against
        self._git = git = Git.open(Path(source.path), resources)
        place = None if against is None else locate_target(git, against, source.working_directory)
        self._revisions = resolve_range(git, settings.range)
        self._targets: list[Backports] = []
        self._carried: dict[str, dict[str, str]] = {}
        try:
            tips = list(filter(None, git.resolve(each for each in self._revisions if not each.startswith("^"))))
            since_s = self._find_start() if place is None else 0
            graph = CommitGraph(git, read_refs(git), [*tips, place] if isinstance(place, str) else tips, since_s)
            self._project = project = Project(git, Objects(git, resources), graph)
            if place is not None:
                origins, targets = Origins(project), open_targets(project, place, str(against), counts, resources)
                self._targets = [Backports(target, origins) for target in targets]
            own_tips = [graph.positions[id] for id in tips[:2] if id in graph.positions]
            with suppress(GitError):  # the commits whose objects are missing are counted when they are read
                self._carried = carry_ids(project, dict.fromkeys([project.default_tip, *own_tips]) if graph.ids else ())
        except GitError as error:
            if place is not None:
                counts.note_damage(f"its fixes could not be looked for in {against}: {error}")

    def carry_ids(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        """Yield the batches, with the ids that merges and changelogs give to their commits."""
        for batch in batches:
            assert isinstance(batch, CommitBatch)
            commits = [
                replace(each, carried_ids=tuple(self._carried[each.id].items())) if each.id in self._carried else each
                for each in batch.commits
            ]
            yield replace(batch, commits=commits)

    def annotate(self, found: Iterable[Found]) -> Iterator[Finding]:
        """Yield the findings with their first releases. With `--against`, they are held, and the missing come first."""
        findings = self._add_releases(each for each in found if isinstance(each, Finding))
        if self._settings.against is None:
            yield from findings
            return
        held = list(findings)
        with suppress(GitError):  # each finding meets the fault again, and reports it
            if self._targets:
                self._project.objects.load_changes([each.subject for each in held])
        if self._git.shallow_commits and held:
            self._counts.note("a fix that the branch took before the clone's edge is known only by its lines")
        fixes = {each.subject for each in held if each.alert}
        annotated = [replace(each, details={**each.details, **self._compare(each, fixes)}) for each in held]
        yield from sorted(annotated, key=rank, reverse=True)

    def _find_start(self) -> int:
        """Return a time well before the oldest commit of the range."""
        if not any(each.startswith("^") for each in self._revisions):
            return 0
        with self._git.stream(["rev-list", "--timestamp"], self._revisions) as lines:
            return min((int(line.split()[0]) for line in lines), default=1 << 33) - _MARGIN_S

    def _add_releases(self, findings: Iterable[Finding]) -> Iterator[Finding]:
        releases: dict[str, str] | None = None
        for finding in findings:
            if releases is None:
                try:
                    releases = find_first_releases(self._git, [each for each in self._revisions if each[0] == "^"])
                except GitError as error:
                    releases = {}
                    self._counts.note_damage(f"its tags could not be read: {error}")
            yield replace(finding, details={**finding.details, "first_release": releases.get(finding.subject)})

    def _compare(self, finding: Finding, fixes: set[str]) -> dict[str, Any]:
        """Return the details that `--against` adds, for the copy of the project that is worst off."""
        unjudged = {"against": self._settings.against, "backport": None}
        try:
            answers = [self._compare_with(backports, finding, fixes) for backports in self._targets]
        except GitError as error:
            damage = f"its fixes could not all be looked for in {self._settings.against}: {error}"
            self._counts.note_damage(damage)
            answers = []
        return unjudged | min(answers, key=lambda each: _WORST_FIRST.index(each["backport"]), default={})

    def _compare_with(self, backports: Backports, finding: Finding, fixes: set[str]) -> dict[str, Any]:
        graph, names = self._project.graph, finding.details["advisories"]
        if finding.subject not in graph.positions:
            return {"backport": UNKNOWN, "backport_reason": "it is older than the history that was read"}
        # With `--all`, each twin has a finding of its own. Without, none that is missing may hide behind another.
        twins = () if self._settings.include_all else finding.details["twins"]
        commits = {id: f"as its twin {id[:12]}, " for id in twins if id in graph.positions}
        commits = {finding.subject: "", **commits}
        noted = []
        changes_code = bool(self._project.keep_code_changes([graph.positions[finding.subject]]))
        if not changes_code:
            # A note in a changelog is as present or missing as the fix that it is about.
            noted = [id for id, ids in self._carried.items() if not ids.keys().isdisjoint(names)]
            commits = {id: f"as the fix {id[:12]}, " for id in noted} or commits
        answers = {id: backports.judge(graph.positions[id], names) for id in commits}
        id = min(answers, key=lambda id: answers[id].status not in MISSING)
        answer, picks = answers[id], plan_picks(backports, [graph.positions[id]], names) if finding.alert else None
        pick = [graph.ids[at] for at in picks.all] if picks else []
        depends_on = [graph.ids[at] for at in picks.dependencies] if picks else []
        first = next((each for each in depends_on if each in fixes), None)
        if (
            first
            and answer.status == UNKNOWN
            and backports.judge(graph.positions[first]).status in (APPLIES, CONFLICTS)
        ):
            answer = Backport(CONFLICTS, f"it follows up on the fix {first[:12]}, which is missing too")
        return {
            "backport": answer.status,
            "backport_reason": commits[id] + answer.reason,
            "backport_location": answer.place
            and {"path": answer.place[0].decode(errors="replace"), "line": answer.place[1]},
            "is_about_code": changes_code or bool(noted),
            "pick": pick,
            "depends_on": depends_on,
        }
