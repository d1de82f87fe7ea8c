"""Fitting the default `patch` model: linear models, and then trees on their scores for projects left out."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import xgboost
from scipy import sparse

from threatsift._util.arrays import Array, choose_threshold
from threatsift.detectors._shared.bags import VIEW_BITS
from threatsift.detectors.patch.model.ranker import (
    FEWEST_PEERS,
    OWN,
    TEXTS,
    Baseline,
    CommitReading,
    Ranker,
    build_tree_inputs,
)
from threatsift.detectors.patch.model.surroundings import PART_OF
from threatsift.detectors.patch.model.tokens import PHRASES, VIEWS
from threatsift.learning.data.labelled_commits import LabelledCommits
from threatsift.learning.data.labelled_tables import Say
from threatsift.learning.data.splits import Fold
from threatsift.learning.fitting.bag_models import build_vocabulary, fit_linear, measure_one_sidedness
from threatsift.learning.fitting.exporting import export_boosted_trees
from threatsift.learning.recipes.patch.flaws import fit_flaws, name_flaws
from threatsift.records.commits.history import HISTORY_PARTS

_VIEW_SCALES = {"subject": 0.7, "message": 1, "phrases": 1, "added": 0.6, "removed": 0.4, "shapes": 0.6, "aside": 0.4}
_DENSE_SCALE = 0.15
# The weight of the commits that were drawn from whole histories. They are the most like what a scan meets.
_HISTORY_SHARE = 0.75
# How often each part of a history is hidden in a second copy of the rows, as it is for new commits and in small clones.
_HIDDEN = {"commit": 0.1, "branch": 0.25, "author": 0.3, "files": 0.4, "release": 0.7, "backports": 0.6}
_TREES = {"max_depth": 5, "colsample_bytree": 0.25, "subsample": 0.8, "min_child_weight": 8, "reg_lambda": 10}
_ROUNDS = {"lone": 120, "history": 300}


@dataclass(frozen=True)
class FittedPatchModel:
    """The weights of the whole model, and how each commit fared while its fold was left out."""

    arrays: dict[str, Array]
    # For the commits of the folds, from models that left their fold out: logits that are 0 at the alert line...
    logits: Array
    # ...the same for each as a lone patch, and the class of flaw.
    lone_logits: Array
    flaws: list[str | None]


def fit_model(data: LabelledCommits, folds: list[Fold], alert_share: float, say: Say) -> FittedPatchModel:
    """Fit the models of words and of flaws, and then the trees on their scores."""
    reading, everything = CommitReading.of(data.commits), np.arange(len(data.commits))
    arrays, slots, matrix = build_vocabulary(reading.measured.bags, everything, data.facts["project"].to_numpy(), 3)
    dense = reading.measured.dense

    def score_words(words: dict[str, Array], at: Array) -> Array:
        sums = matrix[at] @ words["text/weights"].T.astype(np.float32)
        return np.asarray(sums + dense[at] @ words["text/slopes"].T + words["text/biases"])

    rows = np.hstack([np.zeros((len(everything), len(TEXTS)), np.float32), reading.facts])
    flaws: list[str | None] = [None] * len(everything)
    for name, train, test in folds:
        say(f"fold {name}: training on {len(train):,} commits, testing on {len(test):,}")
        rows[test, : len(TEXTS)] = score_words(_fit_words(data, matrix, slots, dense, train), test)
        for at, flaw in name_flaws(fit_flaws(data, matrix, slots, dense, train), data, reading, arrays, test):
            flaws[at] = flaw
    arrays |= _fit_words(data, matrix, slots, dense, everything) | fit_flaws(data, matrix, slots, dense, everything)
    trees, logits, lone_logits = _fit_ranker(data, rows, folds, alert_share)
    return FittedPatchModel(arrays | trees, logits, lone_logits, flaws)


def _weigh_commits(data: LabelledCommits, train: Array) -> Array:
    """Weigh the commits so that the classes count equally, and large projects less than their size."""
    projects = np.unique(data.facts["project"].to_numpy()[train], return_inverse=True)[1]
    has_history, labels = data.has_history[train], data.labels[train]
    kinds = 2 * projects + has_history
    weights = np.bincount(kinds)[kinds] ** -0.5
    for members, share in ((has_history, _HISTORY_SHARE), (~has_history, 1 - _HISTORY_SHARE)):
        for label in (0, 1):
            if (group := members & (labels == label)).any():
                weights[group] *= share / weights[group].sum()
    return np.asarray(weights * min(20_000, 4 * len(train)) / weights.sum())


def _fit_words(data: LabelledCommits, matrix: Any, slots: Array, dense: Array, train: Array) -> dict[str, Array]:
    matrix, labels, weights, views = matrix[train], data.labels[train], _weigh_commits(data, train), slots >> VIEW_BITS
    skews = np.sqrt(1.5 * measure_one_sidedness(matrix, labels, weights)[0])
    means = np.average(dense[train], 0, weights)
    # For each of the `TEXTS`: the scale of each token, that of the dense features, and the strength.
    designs = (
        (np.array([_VIEW_SCALES.get(view, 0.3) for view in VIEWS])[views], _DENSE_SCALE, 0.3),
        (views <= PHRASES, 0, 0.5),
        (views > PHRASES, 0, 0.1),
    )
    fits = []
    for view_scales, dense_scale, strength in designs:
        scales = view_scales * skews
        centred = sparse.csr_matrix((dense[train] - means) * dense_scale)
        coefficients, bias = fit_linear(
            sparse.hstack([matrix @ sparse.diags(scales), centred], "csr"), labels, weights, strength
        )
        slopes = coefficients[len(slots) :] * dense_scale
        fits.append(((coefficients[: len(slots)] * scales).astype(np.float16), slopes, bias - slopes @ means))
    return dict(
        zip(("text/weights", "text/slopes", "text/biases"), map(np.array, zip(*fits, strict=True)), strict=True)
    )


def _fit_ranker(
    data: LabelledCommits, rows: Array, folds: list[Fold], alert_share: float
) -> tuple[dict[str, Array], Array, Array]:
    labels, stands_for = data.labels, data.facts["weight"].to_numpy()
    is_scored = np.isin(np.arange(len(labels)), np.concatenate([fold.test for fold in folds]))
    repositories = [own for own in data.group_by_repository() if len(own) >= FEWEST_PEERS and is_scored[own].all()]
    means = np.full((len(labels), len(Baseline(rows[:1], stands_for[:1]).means)), np.nan)
    for own in repositories:
        means[own] = Baseline(rows[own], stands_for[own]).means
    has_peers = np.isfinite(means[:, 0])
    is_fair = has_peers & ~data.facts["found_by_copy"].to_numpy()
    learns_history = all(
        np.bincount(labels[fold.train][is_fair[fold.train]], minlength=2).min() >= 50 for fold in folds
    )
    chances = np.array([_HIDDEN[part] for part in HISTORY_PARTS])
    hidden = rows.copy()
    hidden[:, len(OWN) :][(np.random.default_rng(0).random((len(rows), len(chances))) < chances)[:, PART_OF]] = np.nan

    def fit(train: Array) -> dict[str, Array]:
        lone, fair = train[is_scored[train]], train[is_fair[train]]
        # Fixes are one in eight, whatever their share of the data, so that the trees' start suits them.
        weights = _weigh_commits(data, lone) * np.where(labels[lone], 0.25, 1.75)
        arrays = _fit_trees("lone", *build_tree_inputs(rows[lone], None), labels[lone], weights)
        if learns_history:
            twice = np.tile(fair, 2)
            inputs = build_tree_inputs(np.vstack([rows[fair], hidden[fair]]), means[twice])
            arrays |= _fit_trees("history", *inputs, labels[twice], np.full(len(twice), 0.5))
        return arrays | {"alert_share": np.array(alert_share)}

    models = [fit(fold.train) for fold in folds]
    lines = {}
    for name in ("lone", "history") if learns_history else ("lone",):
        logits = np.full(len(labels), np.nan)
        for model, (_, _, test) in zip(models, folds, strict=True):
            logits[test] = Ranker(model).compute_unmoved(rows[test], means[test] if name == "history" else None)
        # Commits of whole histories show best how ordinary ones score.
        ordinary = (labels == 0) & (has_peers if learns_history else is_scored)
        lines[f"{name}/line"] = np.array(choose_threshold(logits[ordinary], alert_share))

    logits, lone_logits = np.full((2, len(labels)), np.nan)
    for model, (_, _, test) in zip(models, folds, strict=True):
        ranker = Ranker(model | lines)
        logits[test] = lone_logits[test] = ranker.compute_logits(rows[test], None)
        for own in repositories:
            if len(tested := np.intersect1d(own, test)):
                logits[tested] = ranker.compute_logits(rows[tested], Baseline(rows[own], stands_for[own]))
    return fit(np.arange(len(labels))) | lines, logits, lone_logits


def _fit_trees(name: str, inputs: Array, start: Array, labels: Array, weights: Array) -> dict[str, Array]:
    model = xgboost.XGBClassifier(
        n_estimators=_ROUNDS[name], learning_rate=0.04, max_bin=32, base_score=0.5, random_state=0, **_TREES
    )
    trees = export_boosted_trees(model.fit(inputs, labels, sample_weight=weights, base_margin=start))
    return {f"{name}/{key}": value for key, value in (trees | {"line": np.array(0.0)}).items()}
