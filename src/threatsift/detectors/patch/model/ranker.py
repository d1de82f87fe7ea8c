"""The default model. Linear models read the words, and trees weigh their scores with the history around a commit."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from threatsift._util.arrays import Array
from threatsift.detectors._shared.bags import SLOTS
from threatsift.detectors.patch.model.features import DENSE, MeasuredCommits, measure
from threatsift.detectors.patch.model.openings import WHOLE_SIZES, cut_opening, measure_whole_sizes
from threatsift.detectors.patch.model.surroundings import PART_OF, list_known_parts, measure_surroundings
from threatsift.models.trees import Trees
from threatsift.records.batches import Commit
from threatsift.records.commits.history import HISTORY

TEXTS = ("score of all words", "score of the message", "score of the diff")
# What a patch shows by itself. A row is these, and then the `HISTORY`.
OWN = (*TEXTS, *DENSE, *WHOLE_SIZES)
# The trees with history also see how far each of these is from the mean of the commit's peers.
CONTRASTED = (*TEXTS, "message bytes", "subject bytes", "test files", "lines added", *HISTORY)
_CONTRASTED = [(*OWN, *HISTORY).index(name) for name in CONTRASTED]
FEWEST_PEERS = 30
# The trees correct this share of the first score.
_TEXT_SHARE = 0.6
# The trees take no NaN, so a gap is lower than any value.
_GAP = -99.0
# A repository's alert line starts from the model's, which counts as this many peers, and stays this near to it.
# Otherwise a run of fixes would hide each other, and a project of dull commits would alert on dull ones.
_PRIOR_PEERS, _MOST_FALL, _MOST_RISE = 30, 1.5, 1.0


@dataclass(frozen=True)
class CommitReading:
    """Commits as the model sees them."""

    commits: list[Commit]
    measured: MeasuredCommits
    # All columns of a row but the `TEXTS`.
    facts: Array

    @classmethod
    def of(cls, commits: Sequence[Commit]) -> "CommitReading":
        """Measure the openings of these commits, their whole sizes and their history."""
        openings = [cut_opening(commit) for commit in commits]
        measured = measure(openings)
        return cls(
            openings, measured, np.hstack([measured.dense, measure_whole_sizes(commits), measure_surroundings(commits)])
        )


@dataclass(frozen=True)
class Baseline:
    """The rows of a repository's peers."""

    rows: Array
    weights: Array
    # The alert line, by the parts of the history that are known.
    lines: dict[int, float] = field(default_factory=dict)

    @cached_property
    def means(self) -> Array:
        values = self.rows[:, _CONTRASTED]
        totals = self.weights @ np.isfinite(values)
        return np.asarray(self.weights @ np.nan_to_num(values) / np.where(totals > 0, totals, np.nan))


def build_tree_inputs(rows: Array, means: Array | None) -> tuple[Array, Array]:
    """Return the trees' columns, and the logits that they start from. Without `means`, for lone patches."""
    if means is None:
        return np.nan_to_num(rows[:, : len(OWN)], nan=_GAP), _TEXT_SHARE * rows[:, 0] - 1.5
    contrasts = rows[:, _CONTRASTED] - means
    return np.nan_to_num(np.hstack([rows, contrasts], dtype=np.float32), nan=_GAP), _TEXT_SHARE * contrasts[:, 0] - 2.5


class Words:
    """The linear models."""

    def __init__(self, arrays: dict[str, Array]) -> None:
        slots = np.cumsum(arrays["slot_steps"])
        # Each slot's row in the weights. The last row is for the slots that the model does not use.
        self.places = np.full(SLOTS, len(slots), np.int32)
        self.places[slots] = np.arange(len(slots))
        self.rarities = np.zeros(SLOTS, np.float32)
        self.rarities[slots] = arrays["rarities"]
        self.weights = np.pad(arrays["text/weights"].astype(np.float32), ((0, 0), (0, 1)))
        self.slopes, self._biases = arrays["text/slopes"], arrays["text/biases"]

    def build_rows(self, reading: CommitReading) -> Array:
        """Return a row for each commit: the linear scores, and then the other facts."""
        bags = reading.measured.bags
        values, places = bags.weigh_tokens(self.rarities), self.places[bags.tokens["slot"]]
        sums = np.column_stack([np.bincount(bags.owners, values * own[places], len(bags)) for own in self.weights])
        scores = sums + np.einsum("cf,tf->ct", reading.measured.dense.astype(float), self.slopes) + self._biases
        return np.hstack([scores, reading.facts], dtype=np.float32)

    def compute_pushes(self, found: Array, values: Array) -> Array:
        """Return how far each token moved the first score."""
        return np.asarray(values * self.weights[0, self.places[found["slot"]]])


class Ranker:
    """The trees. Its logits are 0 at the alert line. A model that learned from no history has only the `lone` trees."""

    def __init__(self, arrays: dict[str, Array]) -> None:
        widths = {"lone": len(OWN), "history": len(OWN) + len(HISTORY) + len(CONTRASTED)}
        self._trees = {
            name: Trees({key.removeprefix(f"{name}/"): value for key, value in arrays.items()}, width)
            for name, width in widths.items()
            if name == "lone" or f"{name}/left" in arrays
        }
        self._lines = {name: float(arrays[f"{name}/line"]) for name in self._trees}
        self._alert_share = float(arrays["alert_share"])

    def compute_logits(self, rows: Array, baseline: Baseline | None) -> Array:
        """Return each commit's logit, against its repository's alert line if there is a `baseline`."""
        if baseline is None:
            return self.compute_unmoved(rows, None)
        parts, among = np.unique(list_known_parts(rows[:, len(OWN) :]), return_inverse=True)
        return np.asarray(
            self.compute_unmoved(rows, baseline.means)
            - np.array([self._find_line(baseline, int(p)) for p in parts])[among]
        )

    def compute_history_pushes(self, rows: Array, baseline: Baseline | None) -> Array:
        """Return how far each of the `HISTORY` moved each logit, by itself and by its contrast."""
        if baseline is None or "history" not in self._trees:
            return np.zeros((len(rows), len(HISTORY)))
        moved = self._trees["history"].compute_contributions(build_tree_inputs(rows, baseline.means)[0])
        return np.asarray(moved[:, len(OWN) : len(OWN) + len(HISTORY)] + moved[:, -len(HISTORY) :])

    def compute_unmoved(self, rows: Array, means: Array | None) -> Array:
        """Return the logits against the model's own line, before a repository moves it."""
        means = means if "history" in self._trees else None
        name, (inputs, start) = "lone" if means is None else "history", build_tree_inputs(rows, means)
        return np.asarray(start + self._trees[name].sum_leaves(inputs) - self._lines[name])

    def _find_line(self, baseline: Baseline, parts: int) -> float:
        """Find where the wanted share of the peers would alert, if as little were known of them as of this commit."""
        if parts not in baseline.lines:
            rows = baseline.rows.copy()
            rows[:, len(OWN) + np.flatnonzero(parts >> PART_OF & 1 == 0)] = np.nan
            logits = self.compute_unmoved(rows, baseline.means)
            order = np.argsort(-logits)
            above = (np.cumsum(baseline.weights[order]) - baseline.weights[order] / 2) / baseline.weights.sum()
            # A little higher, so that a crowd of equal commits at the line does not alert.
            line = np.interp(self._alert_share, above, logits[order]) + 1e-3
            baseline.lines[parts] = float(
                np.clip(line * len(rows) / (len(rows) + _PRIOR_PEERS), -_MOST_FALL, _MOST_RISE)
            )
        return baseline.lines[parts]
