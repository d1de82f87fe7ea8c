"""Whether a target is affected by an advisory. The code counts for more than the publisher's versions."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from threatsift._util.phrases import join_words
from threatsift.detectors.patch.advisories.words import list_frames
from threatsift.engine.history.advisories.named_fixes import NamedFixes
from threatsift.engine.history.advisories.statements import Statements
from threatsift.engine.history.branches.backports import Backport, Backports
from threatsift.engine.history.branches.series import Picks, list_follow_ups, plan_picks
from threatsift.engine.history.project import Project
from threatsift.records.commits.advisories import OsvRecord, Status
from threatsift.records.commits.backports import APPLIES, CONFLICTS, MISSING, NOT_AFFECTED, PRESENT, UNKNOWN

# A later commit that says this of a fix is part of it.
_COMPLETING = re.compile(r"(?i)incomplete|insufficient|bypass|not (?:enough|complete|sufficient)|still (?:vuln|poss)")
_MOST_SERIES, _MOST_EXPLAINED = 6, 4
_WORDS = {
    PRESENT: "is present", APPLIES: "is missing", CONFLICTS: "is missing", UNKNOWN: "may be missing",
    NOT_AFFECTED: "is not needed",
}  # fmt: skip


@dataclass(frozen=True)
class Verdict:
    """An advisory's status for one target, with what to pick and the file and line that the fix mends."""

    status: Status
    reasons: list[str]
    picks: Picks = field(default_factory=lambda: Picks([], []))
    place: tuple[bytes, int] | None = None


def list_series(project: Project, named: NamedFixes) -> list[list[int]]:
    """Group the fixes into series, each of which is the whole fix on some branch. Commits come oldest first."""
    graph, fixes = project.graph, list(named.ways)
    completing = [at for at in list_follow_ups(project, fixes) if _COMPLETING.search(graph.messages[at])]
    originals = {at: _find_original(project, at) for at in (*fixes, *completing)}
    # What upstream took back is no part of the fix, unless nothing else is.
    kept = [at for at, original in originals.items() if project.find_revert(original, project.default_tip) is None]
    kept = sorted(kept or originals, reverse=True)
    groups = [[at for at in kept if graph.holds(tip, at)] for tip in graph.list_tips(kept)]
    changes = [frozenset(originals[at] for at in group) for group in groups]
    return [group for group, own in zip(groups, changes, strict=True) if not any(own < other for other in changes)]


def _find_original(project: Project, at: int) -> int:
    """Return the copy of a commit that is on the default branch, or else the oldest."""
    copies = project.keep_code_changes(project.list_copies(at))
    # Parts of one series may look alike, but copies are on different branches.
    copies = [each for each in copies if not project.graph.holds(at, each) and not project.graph.holds(each, at)]
    return max([at, *copies], key=lambda each: (project.graph.holds(project.default_tip, each), each))


class StatusJudge:
    """The judge of one advisory against one target. `introduced` are the record's introducing commits."""

    def __init__(self, backports: Backports, record: OsvRecord, named: NamedFixes, introduced: list[int]) -> None:
        self._backports, self._record, self._named = backports, record, named
        self._project = backports.target.project
        self._statements = Statements(backports, record, introduced, named.fixed_at)

    def judge_fixes(self) -> Verdict:
        """Judge by the series of commits that suits the target best."""
        graph, releases = self._project.graph, self._statements.releases

        def is_on_other_branch(series: list[int]) -> bool:
            return not any(graph.holds(series[-1], graph.tags[release.tag]) for release in releases)

        nearest = sorted(list_series(self._project, self._named), key=is_on_other_branch)[:_MOST_SERIES]
        answers = min(map(self._judge_series, nearest), key=_rank_series)
        statuses, reasons = {answer.status for answer in answers.values()}, self._explain(answers)
        status, why = self._decide(answers, statuses)
        if status == "not affected":
            return Verdict(status, why or reasons)
        picks = plan_picks(self._backports, list(answers), self._record.names)
        place = next((answer.place for answer in answers.values() if answer.place), None)
        return Verdict(status, [*why, *reasons, *self._explain_picks(picks, status)], picks, place)

    def judge_candidates(self, candidates: Sequence[int]) -> Verdict:
        """Judge where no fix is known. A candidate is only a guess, so it never clears a target."""
        statements = self._statements
        fixed, included = statements.explain_fixed(), statements.explain_inclusion(needs_start=False)
        if fixed and self._backports.target.is_exact:
            return Verdict("fixed", [fixed])
        exclusion = statements.find_exclusion(list(candidates[:1]))
        answers = {at: self._backports.judge(at) for at in candidates[:1]}
        statuses = {answer.status for answer in answers.values()}
        reasons = [f"the likeliest candidate, {each}" for each in self._explain(answers)]
        if exclusion and not (exclusion.is_unusable or (exclusion.doubt and statuses & {APPLIES, CONFLICTS})):
            return Verdict("not affected", [exclusion.reason])
        if included and not fixed and (statements.is_release or statuses & {APPLIES, CONFLICTS}):
            return Verdict("affected", [included, *reasons])
        if exclusion:
            reasons.insert(0, f"{exclusion.reason}, but {exclusion.doubt}")
        return Verdict("unknown", ["without a known fix, nothing shows whether it is affected", *reasons])

    def _judge_series(self, series: list[int]) -> dict[int, Backport]:
        """Judge each commit. A backport in the target is held against its original, in case it lost a hunk."""
        holds, stated = self._backports.target.holds, self._named.stated
        commits = (_find_original(self._project, at) if holds(at) and at not in stated else at for at in series)
        return {at: self._backports.judge(at, self._record.names) for at in commits}

    def _decide(self, answers: dict[int, Backport], statuses: set[str]) -> tuple[Status, list[str]]:
        if PRESENT in statuses and statuses.isdisjoint(MISSING):
            return "fixed", []
        statements, is_found = self._statements, bool(statuses & {APPLIES, CONFLICTS})
        fixed = statements.explain_fixed()
        is_plausible = PRESENT in statuses or (not is_found and self._backports.target.is_exact)
        if fixed and is_plausible and not any(self._is_vital(at, answer) for at, answer in answers.items()):
            return "fixed", [fixed]
        if fixed and is_found:
            return "affected", [f"{fixed}, but the code says otherwise"]
        exclusion = None if PRESENT in statuses else statements.find_exclusion(list(answers))
        if exclusion and not (exclusion.is_unusable or (exclusion.doubt and is_found)):
            return "not affected", [exclusion.reason]
        doubts = [f"{exclusion.reason}, but {exclusion.doubt}"] if exclusion else []
        included = statements.explain_inclusion(needs_start=True)
        if is_found or (included and PRESENT not in statuses and statements.is_release):
            return "affected", [included] if included and not is_found else doubts
        if included:
            return "unknown", [f"{included}, but the code that the fix mends was not found"]
        if statuses == {NOT_AFFECTED}:
            return "not affected", []
        later = None if PRESENT in statuses else self._backports.explain_later(min(answers), list_frames(self._record))
        return ("not affected", [later]) if later else ("unknown", doubts)

    def _is_vital(self, at: int, answer: Backport) -> bool:
        """Say whether a missing commit outweighs the publisher's word that the target's version is fixed."""
        is_needed = at in self._named.stated or bool(_COMPLETING.search(self._project.graph.messages[at]))
        return answer.is_lost or (is_needed and answer.status in (APPLIES, CONFLICTS))

    def _explain(self, answers: dict[int, Backport]) -> list[str]:
        shown = sorted(answers.items(), key=lambda each: each[1].status not in MISSING)[:_MOST_EXPLAINED]
        return [f"{self._project.graph.ids[at][:12]} {_WORDS[answer.status]}: {answer.reason}" for at, answer in shown]

    def _explain_picks(self, picks: Picks, status: Status) -> list[str]:
        ids = self._project.graph.ids
        if status == "fixed" and picks.all:
            return [f"it lacks {join_words([ids[at][:12] for at in picks.all])}, which upstream added to the fix"]
        names = [ids[at][:12] for at in picks.dependencies]
        return [f"the fix builds on {join_words(names)}, which it lacks too"] if names else []


def _rank_series(answers: dict[int, Backport]) -> tuple[bool, bool, bool, float]:
    """Put first a series that is present, then one whose code was found, and then the one with the fewest clashes."""
    statuses = [answer.status for answer in answers.values()]
    is_present = PRESENT in statuses and not set(statuses) & set(MISSING)
    is_found = APPLIES in statuses or CONFLICTS in statuses
    clashes = statuses.count(CONFLICTS) + statuses.count(UNKNOWN)
    return not is_present, not is_found, UNKNOWN not in statuses and not is_found, clashes / len(statuses)
