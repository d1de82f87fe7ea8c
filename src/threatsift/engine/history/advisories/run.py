"""`scan REPO --advisories PATH`: a record for each advisory, and a report on how the advisories were read."""

import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from textwrap import shorten

from threatsift._util.arrays import Array
from threatsift._util.phrases import format_count, join_words
from threatsift.detectors.patch.advisories import references
from threatsift.detectors.patch.advisories.ranking import RankingWeights
from threatsift.detectors.patch.advisories.words import Query
from threatsift.detectors.patch.announcements import MOST_IDS_IN_FIX, list_added_ids
from threatsift.detectors.patch.detector import CommitDetector, hide_advisory_ids
from threatsift.detectors.patch.locations import list_locations
from threatsift.detectors.patch.spec import SPEC
from threatsift.detectors.registry import create_detector
from threatsift.engine.history.advisories.candidates import CandidateRanker, FixSearch
from threatsift.engine.history.advisories.introducers import find_introduction
from threatsift.engine.history.advisories.named_fixes import FixFinder, NamedFixes, list_code_changes
from threatsift.engine.history.advisories.status import StatusJudge, Verdict
from threatsift.engine.history.advisories.windows import find_window
from threatsift.engine.history.branches.backports import Backports
from threatsift.engine.history.branches.targets import locate_target, open_targets
from threatsift.engine.history.origins import Origins
from threatsift.engine.history.project import Project
from threatsift.errors import InputError, UsageError
from threatsift.inputs.advisories.files import read_advisories
from threatsift.inputs.commits.git import Git, GitError
from threatsift.inputs.commits.history.graph import CommitGraph, read_refs
from threatsift.inputs.commits.objects import Objects
from threatsift.inputs.commits.repository import describe_edge, resolve_range
from threatsift.inputs.counts import ReadCounts
from threatsift.inputs.open_source import convert_to_input_error
from threatsift.inputs.sources import Source
from threatsift.models.folder import load_model
from threatsift.records.batches import Commit
from threatsift.records.commits.advisories import WORST_FIRST, Advisory, OsvRecord
from threatsift.records.findings import InputReport
from threatsift.records.settings import Settings

MOST_CANDIDATES = 10
_MOST_DAMAGED = 3
_INTRODUCTIONS = {
    "publisher": "the advisory says that {} brought the flaw in",
    "fix message": "the fix's message says that {} brought the flaw in",
    "blame": "{} wrote the lines that the fix mends; the flaw may be older",
}


def scan_advisories(path: str, sources: list[Source], settings: Settings) -> tuple[list[Advisory], list[InputReport]]:
    """Return a record for each advisory and repository, the worst first, and the reports on what was read."""
    repositories = [source for source in sources if not source.in_checkout]
    other = next((source.name for source in repositories if not source.is_repository), None)
    if other or not repositories:
        raise UsageError(f"--advisories looks for fixes in a git repository, and {other or 'the input'} is none")
    records, own_report = _read_records(path)
    score, advisories, reports = load_scorer(settings), list[Advisory](), []
    for source in repositories:
        counts = ReadCounts()
        try:
            with ExitStack() as resources:
                advisories += _Lookup(source, records, settings, counts, resources).run(score)
            report = InputReport(source=source.name, format="git", status="partial" if counts.damage else "ok")
            message = "; ".join(filter(None, [counts.damage, *counts.notes]))
        except BaseException as error:
            report, message = (
                InputReport(source=source.name, format="git", status="error"),
                str(convert_to_input_error(error)),
            )
        reports.append(replace(report, records=counts.records, message=message or None))
    return sorted(advisories, key=lambda each: WORST_FIRST.index(each.status or "unknown")), [*reports, own_report]


def _read_records(path: str) -> tuple[list[OsvRecord], InputReport]:
    """Return the advisories and a report on their files, or raise `UsageError` if there are none."""
    try:
        records = read_advisories(path)
    except InputError as error:
        raise UsageError(f"{path} {error}") from None
    notes = records.damage[:_MOST_DAMAGED]
    if len(records.damage) > _MOST_DAMAGED:
        notes.append(f"and {len(records.damage) - _MOST_DAMAGED:,} more files cannot be read")
    if not records.by_id:
        raise UsageError(
            "; ".join(notes) or f"{path} holds no OSV records; docs/packages/advisories.md says where to get them"
        )
    if records.others:
        notes.append(
            f"left out {format_count(len(records.others), 'record')} not in the OSV format, as in {records.others[0]}"
        )
    return list(records.by_id.values()), InputReport(
        source=path,
        format="osv",
        status="partial" if records.damage else "ok",
        records=len(records.by_id) + len(records.others),
        skipped={"not an OSV record": len(records.others)} if records.others else {},
        message="; ".join(notes) or None,
    )


def load_scorer(settings: Settings) -> Callable[[list[Commit]], Array]:
    """Return the function that gives commits the logits of the chosen model, or of the default one."""
    detector = create_detector(load_model(settings.models[0] if settings.models else str(SPEC.defaults["commits"])))
    if not isinstance(detector, CommitDetector):
        raise UsageError("--advisories takes only a model for commits")
    return lambda commits: detector.compute_logits(list(map(hide_advisory_ids, commits)))


class _Lookup:
    """The advisories of one run against one repository."""

    def __init__(
        self, source: Source, records: list[OsvRecord], settings: Settings, counts: ReadCounts, resources: ExitStack
    ) -> None:
        self._source, self._records, self._settings, self._counts = source, records, settings, counts
        git = Git.open(Path(source.path), resources)
        place = None if settings.against is None else locate_target(git, settings.against, source.working_directory)
        revisions = [] if settings.range is None else resolve_range(git, settings.range)
        names = [id for each in records for id in (*each.fixed_commits, *each.introduced_commits)]
        names += (id for each in records for id in references.list_commit_ids(each))
        names += (each.removeprefix("^") for each in revisions)
        commits = dict(zip(names, git.resolve(names), strict=True))
        tips = [*filter(None, commits.values()), *([place] if isinstance(place, str) else [])]
        graph = CommitGraph(git, read_refs(git), tips)
        own_name = references.name_project(Path(source.path).resolve().as_posix())
        self._project, self._graph = Project(git, Objects(git, resources), graph, own_name), graph
        self._origins = Origins(self._project)
        self._finder = FixFinder(self._project, commits, [own_name])
        wanted = self._finder.locate(each for each in revisions if not each.startswith("^"))
        unwanted = self._finder.locate(each[1:] for each in revisions if each.startswith("^"))
        self._chosen = graph.select(wanted, unwanted) if revisions else None
        targets = [] if place is None else open_targets(self._project, place, str(settings.against), counts, resources)
        self._targets = [Backports(target, self._origins) for target in targets]
        counts.records = len(graph.ids)
        if graph.is_cut:
            edge = sorted(git.shallow_commits)
            counts.note(describe_edge(edge) if edge else f"only the newest {len(graph.ids):,} commits were read")

    def run(self, score: Callable[[list[Commit]], Array]) -> list[Advisory]:
        """Find each advisory's fixes. Where its record names none, rank the candidates with the help of `score`."""
        named = {record.id: self._finder.find(record) for record in self._records}
        searches = {
            record.id: FixSearch(
                Query.read(record, own.notes), find_window(self._project, record, own, self._chosen), own.clues
            )
            for record, own in zip(self._records, named.values(), strict=True)
            if not own.stated
        }
        CandidateRanker(self._project, score, RankingWeights.load()).rank(list(searches.values()))
        self._project.load_diffs(at for search in searches.values() for at in search.ranked[:MOST_CANDIDATES])
        return [self._describe(record, named[record.id], searches.get(record.id)) for record in self._records]

    def _describe(self, record: OsvRecord, named: NamedFixes, search: FixSearch | None) -> Advisory:
        """Return an advisory's record. If objects are missing, it has what was known until then."""
        ids = self._graph.ids
        for at in search.ranked[:MOST_CANDIDATES] if search and not named.ways else ():
            if self._adds_name(at, record):
                named.ways[at] = "the fix adds a line that names it"
        fixes = sorted(named.ways, reverse=True)
        candidates = [at for at in (search.ranked if search else ()) if at not in fixes][:MOST_CANDIDATES]
        advisory = Advisory(
            id=record.id,
            aliases=record.aliases,
            title=shorten(record.summary or re.split(r"(?<=\.)\s", record.details.strip())[0], 200, placeholder="…"),
            severity=record.severity,
            source=self._source.name,
            against=self._settings.against,
            status="unknown" if self._targets else None,
            fixes=tuple(ids[at] for at in fixes),
            candidates=tuple(ids[at] for at in candidates),
            reasons=tuple(self._explain_search(record, named, search)),
        )
        try:
            advisory = self._add_verdict(self._add_introduction(advisory, record, fixes), record, named, candidates)
        except GitError as error:
            self._counts.note_damage(f"{record.id} could not be judged in full: {error}")
            advisory = replace(advisory, reasons=(str(error), *advisory.reasons))
        shown = (*advisory.fixes, *advisory.candidates, *advisory.introduced, *advisory.pick)
        places = list_locations(self._project.read_diff(fixes[0])) if fixes else []
        return replace(
            advisory,
            location=advisory.location or next(iter(places), None),
            subjects={id: self._graph.get_subject(self._graph.positions[id])[:200] for id in shown},
        )

    def _adds_name(self, at: int, record: OsvRecord) -> bool:
        """Say whether a commit changes code, and adds the advisory's id to a test, a comment or a release note."""
        ids = list_added_ids(self._project.read_diff(at))
        is_named = len(ids) <= MOST_IDS_IN_FIX and not set(ids).isdisjoint(record.names)
        return is_named and bool(list_code_changes(self._project, [at]))

    def _add_introduction(self, advisory: Advisory, record: OsvRecord, fixes: list[int]) -> Advisory:
        commits, way = find_introduction(
            self._project, self._origins, self._finder.locate(record.introduced_commits), fixes
        )
        if way is None:
            return advisory
        ids = tuple(self._graph.ids[at] for at in commits)
        reason = _INTRODUCTIONS[way].format(join_words([id[:12] for id in ids]))
        return replace(advisory, introduced=ids, introduced_by=way, reasons=(*advisory.reasons, reason))

    def _add_verdict(self, advisory: Advisory, record: OsvRecord, named: NamedFixes, candidates: list[int]) -> Advisory:
        """Add the worst of the verdicts on the copies of the project in `--against`."""
        verdicts: list[Verdict] = []
        for backports in self._targets:
            judge = StatusJudge(backports, record, named, self._finder.locate(record.introduced_commits))
            verdict = judge.judge_fixes() if named.ways else judge.judge_candidates(candidates)
            copy = (
                [f"this is the copy in {backports.target.root.decode(errors='replace')}"] if self._targets[1:] else []
            )
            verdicts.append(replace(verdict, reasons=[*verdict.reasons, *copy]))
        if not verdicts:
            return advisory
        worst = min(verdicts, key=lambda verdict: WORST_FIRST.index(verdict.status))
        return replace(
            advisory,
            status=worst.status,
            reasons=(*worst.reasons, *advisory.reasons),
            pick=tuple(self._graph.ids[at] for at in worst.picks.all),
            depends_on=tuple(self._graph.ids[at] for at in worst.picks.dependencies),
            location=worst.place and {"path": worst.place[0].decode(errors="replace"), "line": worst.place[1]},
        )

    def _explain_search(self, record: OsvRecord, named: NamedFixes, search: FixSearch | None) -> Iterator[str]:
        if record.is_withdrawn:
            yield "its publisher has withdrawn it"
        for way in dict.fromkeys(named.ways.values()):
            ids = [self._graph.ids[at][:12] for at, own in named.ways.items() if own == way]
            yield f"{way}: {join_words([*ids[:3], format_count(len(ids) - 3, 'other')] if len(ids) > 4 else ids)}"
        if named.absent:
            yield f"the repository lacks {join_words([id[:12] for id in named.absent[:3]])}, which it gives as its fix"
        if search and not named.ways:
            among = f"{format_count(search.considered, 'commit')} {search.window.description}"
            yield f"nothing names the fix; ranked {among}" if search.ranked else f"nothing names the fix; found {among}"
