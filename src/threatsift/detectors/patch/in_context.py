"""The default detector, which judges a commit against the others of its repository."""

from collections import defaultdict
from dataclasses import replace
from functools import cache
from weakref import WeakKeyDictionary

import numpy as np

from threatsift._util.arrays import Array
from threatsift.detectors.patch import reasons
from threatsift.detectors.patch.announcements import Announcement, find_in_diff, find_in_subject
from threatsift.detectors.patch.detector import (
    ANNOUNCED,
    NO_SOURCE,
    CommitDetector,
    Explanation,
    JudgedCommits,
    hide_advisory_ids,
)
from threatsift.detectors.patch.model.features import CONCEPTS
from threatsift.detectors.patch.model.flaws import FlawClassifier
from threatsift.detectors.patch.model.ranker import FEWEST_PEERS, Baseline, CommitReading, Ranker, Words
from threatsift.models.scorers import load_arrays
from threatsift.records.batches import Commit, Peers
from threatsift.records.needs import Needs, Offer


class ContextDetector(CommitDetector):
    """The detector for models that learned from histories, or from lone patches in the same way."""

    def _load(self) -> None:
        def load_parts() -> tuple[Words, Ranker, FlawClassifier | None]:
            arrays = load_arrays(self.model)
            return Words(arrays), Ranker(arrays), FlawClassifier(arrays) if "flaws/slots" in arrays else None

        self._words, self._ranker, self._flaws = self.model.load_once("parts", load_parts)
        self._baselines: WeakKeyDictionary[Peers, Baseline] = WeakKeyDictionary()

    def prepare(self, offer: Offer) -> Needs:
        return replace(super().prepare(offer), commit_history=True)

    def judge(self, commits: list[Commit]) -> JudgedCommits:
        reading, together = CommitReading.of(commits), defaultdict(list)
        rows, logits = self._words.build_rows(reading), np.zeros(len(commits))
        for at, commit in enumerate(commits):
            together[commit.peers].append(at)
        for peers, own in together.items():
            logits[own] = self._ranker.compute_logits(rows[own], self._get_baseline(peers))
        measured = reading.measured
        values = cache(lambda: measured.bags.weigh_tokens(self._words.rarities))

        def explain(at: int) -> Explanation:
            commit, own = reading.commits[at], measured.bags.get_span(at)
            found, named = measured.bags.tokens[own], measured.concepts[own]
            # What a concept adds is shared among the words that spell it.
            slopes = np.append(0, (self._words.slopes[0] * measured.dense[at])[: len(CONCEPTS)])
            pushes = (
                self._words.compute_pushes(found, values()[own])
                + slopes[named] / np.bincount(named, minlength=1)[named]
            )
            changes, lines = reasons.explain_diff(commit, found, pushes)
            history = self._ranker.compute_history_pushes(rows[at : at + 1], self._get_baseline(commit.peers))[0]
            said = [
                *reasons.explain_message(commit, found, pushes, named),
                *changes,
                *reasons.explain_history(commit, history),
            ]
            cwe = self._flaws.classify(found, values()[own], measured.dense[at]) if self._flaws else None
            return Explanation(said, lines, cwe)

        return JudgedCommits(logits, measured, explain)

    def _get_baseline(self, peers: Peers | None) -> Baseline | None:
        if peers is None or len(peers.commits) < FEWEST_PEERS:
            return None
        if peers not in self._baselines:
            commits = [hide_advisory_ids(commit) for commit in peers.commits]
            self._baselines[peers] = Baseline(self._words.build_rows(CommitReading.of(commits)), peers.weights)
        return self._baselines[peers]

    def _find_announcement(self, commit: Commit, no_source: bool) -> Announcement | None:
        named = super()._find_announcement(commit, no_source)
        return named or (None if no_source else find_in_diff(commit)) or find_in_subject(commit)

    def _adjust(self, is_announced: Array, no_source: Array) -> Array:
        """Return only the announcements' share, since this model has learned what a commit without code is worth."""
        return np.asarray(is_announced * (ANNOUNCED + NO_SOURCE * no_source))
