"""The patch detectors. They hold only the findings, so that the twins of a fix can be shown together."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from threatsift._util.arrays import Array, sigmoid, take_log_odds
from threatsift._util.phrases import format_count, quote
from threatsift.detectors.interface import Context, Detector
from threatsift.detectors.patch.announcements import Announcement, find_carried, find_in_message, remove_ids
from threatsift.detectors.patch.explaining import cut_excerpt, explain_commit
from threatsift.detectors.patch.locations import list_locations
from threatsift.detectors.patch.model.ensemble import CommitEnsemble
from threatsift.detectors.patch.model.features import MeasuredCommits, measure
from threatsift.detectors.patch.model.flaws import FLAWS
from threatsift.detectors.patch.paper import sequences
from threatsift.detectors.patch.twins import COMMIT_ID, Twins
from threatsift.models.folder import NETWORK, Model
from threatsift.models.scorers import explain_load_errors, load_arrays
from threatsift.records.batches import Commit, CommitBatch
from threatsift.records.findings import NOT_JUDGED, Finding, utc_time
from threatsift.records.observables import Observable
from threatsift.records.state import State

# Set, not learned. Fixes name an advisory about fifty times as often as other commits, but
# "update SECURITY.md" is none.
ANNOUNCED, NO_SOURCE = 3.5, -2.5
_MOST_HELD = 5000


class Explanation(NamedTuple):
    """Why a commit scored as it did, and its class of flaw if one is likely."""

    reasons: list[str]
    # The diff lines that the reasons quote.
    lines: list[str]
    cwe: str | None = None


class JudgedCommits(NamedTuple):
    """What a model makes of a batch of commits."""

    logits: Array
    measured: MeasuredCommits
    # It takes a commit's position in the batch.
    explain: Callable[[int], Explanation]


class CommitDetector(Detector[CommitBatch]):
    """What the detectors of fixes share. A subclass loads a kind of model, and judges with it."""

    def __init__(self, model: Model, context: Context) -> None:
        super().__init__(model, context)
        self._held = Twins()
        self._cut = 0
        with explain_load_errors(model):
            self._load()
            model.load_once("tried", lambda: self.compute_logits([Commit("", b"", b"")] * 2))

    @abstractmethod
    def _load(self) -> None: ...

    @abstractmethod
    def judge(self, commits: list[Commit]) -> JudgedCommits:
        """Score commits whose advisory ids have been removed."""

    def _find_announcement(self, commit: Commit, no_source: bool) -> Announcement | None:
        return find_in_message(commit) or find_carried(commit)

    def _adjust(self, is_announced: Array, no_source: Array) -> Array:
        """Return what is added to the logits."""
        return np.asarray(ANNOUNCED * is_announced + NO_SOURCE * no_source)

    def compute_logits(self, commits: list[Commit]) -> Array:
        """Return what the learned model alone says."""
        return self.judge(commits).logits

    def update(self, batch: CommitBatch) -> Iterable[Finding]:
        commits = batch.commits
        logits, measured, explain = self.judge([hide_advisory_ids(commit) for commit in commits])
        no_source = (measured.get_size("source files") == 0) & (measured.get_size("hunks") == 0)
        announced = list(map(self._find_announcement, commits, no_source.tolist()))
        is_announced = np.array([bool(each and each.raises_score) for each in announced], np.bool_)
        scores = sigmoid(logits + self._adjust(is_announced, no_source))
        self._cut += sum(bool(commit.left_out) for commit in commits)
        found = {}
        for at in np.flatnonzero((scores >= self.model.threshold) | self.include_all).tolist():
            explanation = explain(at)
            if no_source[at]:
                explanation.reasons.append("but it changes no source file")
            found[at] = self._build_finding(commits[at], float(scores[at]), announced[at], explanation)
        self._held.add(batch.commits, found)
        return list(self.finish()) if len(self._held) > _MOST_HELD else ()

    def snapshot(self) -> State:
        return State(2, {"held": self._held.snapshot(), "cut": self._cut})

    def merge(self, state: State) -> None:
        state.require(2)
        self._cut += state.values["cut"]
        self._held.merge(state.values["held"])

    def finish(self) -> Iterator[Finding]:
        return self._held.release(self.include_all)

    def list_notes(self) -> list[str]:
        note = f"of {format_count(self._cut, 'huge commit')}, only a part was judged, and --all names what was left out"
        return [note] if self._cut else []

    def _build_finding(self, commit: Commit, score: float, announced: Announcement | None, why: Explanation) -> Finding:
        alert, time = score >= self.model.threshold, commit.time_s and utc_time(commit.time_s * 1_000_000)
        reasons, lines = [announced.reason, *why.reasons] if announced else why.reasons, why.lines
        reasons = reasons or ["no word or line stands out; the score comes from the change's shape"]
        cwe = why.cwe if alert else None
        if cwe:
            reasons = [*reasons, f"the flaw looks like {FLAWS[cwe][0]} ({cwe})"]
        if commit.left_out:
            reasons = [*reasons, f"the commit is huge, so this was not judged: {commit.left_out}"]
        no_fix = NOT_JUDGED if commit.left_out else "ordinary"
        is_commit_id = len(commit.id) >= 40 and commit.id.isalnum()
        return self.finding(
            (commit.id,) if is_commit_id else (self.context.source, commit.id),
            score,
            subject=commit.id,
            observables=(Observable("commit", commit.id, "subject"),) if COMMIT_ID.fullmatch(commit.id) else (),
            verdict=("announced fix" if announced else "silent fix") if alert else no_fix,
            title=commit.message.partition(b"\n")[0][:200].decode(errors="replace") or "(no message)",
            start=time or None,
            reasons=tuple(reasons),
            details={
                "announced": bool(announced),
                "advisories": announced.advisories[:20] if announced else [],
                "cwe": cwe,
                "twins": [],
                "first_release": None,
                "locations": list_locations(commit.diff),
                "quoted_lines": lines,
                "diff": cut_excerpt(commit, lines) if alert else [],
            },
        )


def hide_advisory_ids(commit: Commit) -> Commit:
    """Return the commit without the advisory ids in its message, which no model may see."""
    message = remove_ids(commit.message)
    return commit if message == commit.message else replace(commit, message=message)


class CommitEnsembleDetector(CommitDetector):
    """For model folders of the first release, which score and explain as they did then."""

    def _load(self) -> None:
        self._ensemble = self.model.load_once("ensemble", lambda: CommitEnsemble(load_arrays(self.model)))

    def judge(self, commits: list[Commit]) -> JudgedCommits:
        measured = measure(commits, edition=1)
        lowest = -np.inf if self.include_all else float(take_log_odds(np.array(self.model.threshold)))
        logits, pushes = self._ensemble.judge(measured, lowest)

        def explain(at: int) -> Explanation:
            own = measured.bags.get_span(at)
            found, concepts = measured.bags.tokens[own], measured.concepts[own]
            return Explanation(*explain_commit(commits[at], found, pushes.tokens[own], concepts, pushes.dense[at]))

        return JudgedCommits(logits, measured, explain)


class RecurrentDetector(CommitDetector):
    """The detector for the recurrent networks of the published method."""

    def _load(self) -> None:
        from threatsift.models.onnx_runtime import Network

        self._network = self.model.load_once("network", lambda: Network((self.model.folder / NETWORK).read_bytes()))
        self._vocabulary = self.model.load_once(
            "vocabulary", lambda: ["", *load_arrays(self.model)["vocabulary"].tolist()]
        )
        self._numbers = self.model.load_once("numbers", lambda: {word: at for at, word in enumerate(self._vocabulary)})

    def judge(self, commits: list[Commit]) -> JudgedCommits:
        rows = sequences.encode_words([sequences.list_words(commit) for commit in commits], self._numbers)
        logits = self._network.run(inputs=rows)

        def explain(at: int) -> Explanation:
            """Name the words without which the score falls furthest. Only a likely fix is worth the time."""
            words = np.unique(rows[at][rows[at] > 0])
            if not len(words) or logits[at] < -1:
                return Explanation([], [])
            without = self._network.run(inputs=np.where(rows[at] == words[:, None], 0, rows[at]))
            top = [quote(self._vocabulary[words[word]]) for word in without.argsort()[:5] if without[word] < logits[at]]
            return Explanation([f"its message and changed lines say {', '.join(top)}"] if top else [], [])

        return JudgedCommits(logits, measure(commits, edition=1), explain)
