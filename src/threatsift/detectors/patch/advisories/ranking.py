"""How well each commit fits an advisory. A weighted sum of these features orders the commits.

There are two stages with a set of weights each: `messages` needs no diffs, and `diffs` uses everything.
The part `fit` of `benchmarks.advisory_accuracy` writes the weights.
"""

import json
import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from importlib.resources import files

import numpy as np

from threatsift._util.arrays import Array
from threatsift._util.times import DAY_S
from threatsift.detectors.patch.advisories.words import FLAWS, Code, FixCandidate, Query, Terms, read_prose

_RIVALRY, _ROUNDS = 1.5, 3
Feature = tuple[str, Array]


@dataclass(frozen=True)
class CandidatePool:
    """The commits among which one advisory's fix is looked for. Each array has a value for each of them."""

    query: Query
    candidates: list[FixCandidate]
    # How many of the others came after it in its release.
    places: Array
    # The share of the fixed releases that have it or a copy.
    run_shares: Array
    # How far it is in time from a commit that names the advisory but changes no code.
    clue_gaps_s: Array
    # By the name of a file, how much of the code that the advisory names is in it.
    file_weights: Mapping[str, float]

    def take(self, chosen: Array) -> "CandidatePool":
        """Return the pool of the commits at these positions."""
        arrays = {name: getattr(self, name)[chosen] for name in ("places", "run_shares", "clue_gaps_s")}
        return replace(self, candidates=[self.candidates[at] for at in chosen], **arrays)


class Rarities:
    """How rare each stem is in a sample of a project's messages."""

    def __init__(self, messages: Sequence[str]) -> None:
        self._counts = Counter(stem for message in messages for stem in read_prose(message).stems)
        self._total = len(messages)

    def get(self, stem: str) -> float:
        """Return a value between 0, for a stem in every message, and 1."""
        return math.log((self._total + 20) / (self._counts[stem] + 1)) / math.log(self._total + 20)


@dataclass(frozen=True)
class RankingWeights:
    """The learned weight of each feature."""

    # By stage, and then by feature.
    values: Mapping[str, Mapping[str, float]]

    @classmethod
    def load(cls) -> "RankingWeights":
        """Load the weights that ship in the package."""
        return cls(json.loads((files(__package__) / "weights.json").read_text())["weights"])

    def compute_shares(self, features: Mapping[str, Array], stage: str) -> Array:
        """Return how likely each commit is to be the fix, if one of them is."""
        scores = np.sum([weight * features[name] for name, weight in self.values[stage].items()], axis=0)
        odds = np.exp(scores - scores.max(initial=-np.inf))
        return np.asarray(odds / odds.sum())


def share_out(pools: Sequence[CandidatePool], shares: Sequence[Array]) -> list[Array]:
    """Lower the share of each commit that other advisories claim, since most flaws have a fix of their own."""
    adjusted = list(shares)
    for _ in range(_ROUNDS):
        claims: dict[str, dict[str, float]] = defaultdict(dict)
        for pool, own in zip(pools, adjusted, strict=True):
            for candidate, share in zip(pool.candidates, own.tolist(), strict=True):
                by_flaw = claims[candidate.id]
                by_flaw[pool.query.flaw_id] = max(share, by_flaw.get(pool.query.flaw_id, 0))
        totals = {id: sum(by_flaw.values()) for id, by_flaw in claims.items()}
        for at, pool in enumerate(pools):
            rivals = np.array([totals[each.id] - claims[each.id][pool.query.flaw_id] for each in pool.candidates])
            odds = shares[at] * np.exp(-_RIVALRY * np.minimum(rivals, 3))
            adjusted[at] = odds / odds.sum()
    return adjusted


def build_features(pool: CandidatePool, rarities: Rarities, stage: str) -> dict[str, Array]:
    """Return the features of each commit for this stage, by name."""
    features = dict([*_compare_messages(pool, rarities), *_describe_messages(pool), *_measure_times(pool)])
    if stage == "diffs":
        features |= _compare_code(pool, rarities)
    return features


def _compare_messages(pool: CandidatePool, rarities: Rarities) -> Iterator[Feature]:
    query, own = pool.query, pool.candidates
    yield from _compare_stems("subject", query.stems, [each.subject_terms for each in own], rarities)
    yield from _compare_stems("message", query.stems, [each.message_terms for each in own], rarities)
    yield from _compare_stems("paths", query.stems, [each.path_terms for each in own], rarities)
    yield "names in message", _compare_names(query, [each.message_terms for each in own])
    in_files = [[pool.file_weights.get(path.rpartition("/")[2], 0) for path in each.source_paths] for each in own]
    yield "names in its files", np.array([math.log1p(3 * max(each)) / len(each) ** 0.3 for each in in_files])
    folders = (any(_is_in_folders(path, query.folders) for path in each.source_paths) for each in own)
    yield "in named folder", np.fromiter(folders, float) if query.folders else np.zeros(len(own))


def _describe_messages(pool: CandidatePool) -> Iterator[Feature]:
    query, own = pool.query, pool.candidates
    topics = [each.topics for each in own]
    for topic in ("fuzzing", "repair"):
        yield topic, np.array([topic in each for each in topics], float)
    yield "fuzzing, for a crash", np.array([query.is_crash and "fuzzing" in each for each in topics], float)
    yield "same kind of flaw", np.array([bool(query.flaws & each) for each in topics], float)
    yield "other kind of flaw", np.array([bool(each & FLAWS) and not query.flaws & each for each in topics], float)
    yield (
        "names another report",
        np.array([bool(each.reports) and not each.reports & query.reports for each in own], float),
    )
    yield "source files", np.log1p([len(each.source_paths) for each in own])
    yield "changes tests", np.array([each.changes_tests for each in own], float)
    yield "adds a crashing input", np.array([query.is_crash and each.has_crashing_input for each in own], float)
    yield "in all fixed releases", pool.run_shares
    yield "in no fixed release", 1.0 * (pool.run_shares == 0)
    yield "last before release", np.zeros(len(own)) if query.is_crash else (pool.run_shares > 0) / (1 + pool.places)


def _measure_times(pool: CandidatePool) -> Iterator[Feature]:
    """Yield the features of dates. A crash is dated when it is found or fixed, and an advisory at the release."""
    query, own = pool.query, pool.candidates
    yield "near a clue", np.exp(-pool.clue_gaps_s / DAY_S)
    times = np.array([(each.time_s, each.authored_s) for each in own]).reshape(-1, 2)
    days = (times - (query.published_s or np.inf)) / DAY_S
    nearest = np.abs(days).min(axis=1)
    is_crash = query.is_crash and query.published_s is not None
    zeros = np.zeros(len(own))
    yield "days from crash", -np.log1p(nearest) if is_crash else zeros
    yield "after crash", (days[:, 0] > -1) * 1.0 if is_crash else zeros
    yield "days from advisory", zeros if is_crash or query.published_s is None else -np.log1p(nearest / 7)


def _compare_code(pool: CandidatePool, rarities: Rarities) -> Iterator[Feature]:
    query, codes = pool.query, [each.code or Code.read(b"") for each in pool.candidates]
    yield from _compare_stems("changed", query.stems, [each.changed for each in codes], rarities)
    yield from _compare_stems("functions", query.stems, [each.functions for each in codes], rarities)
    yield from _compare_stems("tests and documents", query.stems, [each.aside for each in codes], rarities)
    yield "names in functions", _compare_names(query, [each.functions for each in codes])
    yield "names in changed lines", _compare_names(query, [each.changed for each in codes])
    yield "lines", np.log1p([each.added_lines + each.removed_lines for each in codes])
    yield "adds more than it removes", np.array([each.added_lines > each.removed_lines for each in codes], float)
    yield "changes no code", np.array([not each.changes_code for each in codes], float)
    yield "patch score", np.clip([each.logit for each in pool.candidates], -6, 3)


def _compare_stems(field: str, stems: frozenset[str], texts: Sequence[Terms], rarities: Rarities) -> Iterator[Feature]:
    """Yield the weight of the stems that each text shares with the advisory, as it is and as a share of the best.

    A stem weighs more if it is rare in the project and in the pool, and a long text needs more of them.
    """
    shared = [stems & text.stems for text in texts]
    counts = Counter(stem for own in shared for stem in own)
    scale = math.log(len(texts) + 5)
    weights = {stem: rarities.get(stem) * math.log((len(texts) + 5) / count) / scale for stem, count in counts.items()}
    sums = np.array([math.fsum(weights[stem] for stem in own) for own in shared])
    values = sums / (1 + np.array([len(text.stems) for text in texts]) / 10) ** 0.4
    yield field, np.log1p(values)
    yield f"{field}, against the best", values / (values.max(initial=0) + 0.2)


def _compare_names(query: Query, texts: Sequence[Terms]) -> Array:
    """Return for each text the weight of the advisory's names of code that it has. A common name weighs little."""
    shared = [text.names.intersection(query.names) for text in texts]
    counts = Counter(name for own in shared for name in own)
    sums = np.array([math.fsum(query.names[name] / counts[name] ** 0.3 for name in own) for own in shared])
    return np.asarray(np.log1p(2 * sums))


def _is_in_folders(path: str, folders: Sequence[str]) -> bool:
    """Say whether a file belongs to one of these packages, which are named as Go imports them."""
    folder = path.rpartition("/")[0]
    return any(each.endswith(f"/{folder}") for each in folders)
