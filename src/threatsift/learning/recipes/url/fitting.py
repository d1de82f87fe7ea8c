"""Fitting the model of URLs: linear models of the n-grams of host and path, and trees on top of them."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from xgboost import XGBClassifier

from threatsift._util.arrays import Array, choose_threshold, sigmoid
from threatsift._util.kernels import kernel
from threatsift._util.texts import Texts
from threatsift.learning.fitting.exporting import export_boosted_trees, pack_arrays
from threatsift.models.folder import WEIGHTS
from threatsift.models.urls import grams
from threatsift.models.urls.features import FAMOUS, FEATURES, LINEAR, MeasuredUrls, measure_urls
from threatsift.models.urls.rules import IS_DECEPTIVE, IS_EXCUSED
from threatsift.models.urls.scoring import UrlModel
from threatsift.names.urls.parts import split_urls

# Among the benign URLs of sites that are not established, which are nearly all of its false alarms.
FALSE_ALARMS = 0.0043
_FOLDS, _EPOCHS, _RATE = 4, 2, 0.7
_TREES = {
    "n_estimators": 110, "max_depth": 6, "learning_rate": 0.16, "colsample_bynode": 0.3, "min_child_weight": 20,
    "reg_lambda": 30, "max_bin": 64,
}  # fmt: skip
# The trees count benign URLs more, which puts their splits near the threshold. Honest paths differ more between
# sources than honest hosts do.
_BENIGN_PATH_WEIGHT, _BENIGN_HOST_WEIGHT = 4, 1.7
# Held to these directions, the trees cannot learn one collector's habits.
_SUSPECT = (
    *LINEAR, "shared hosting", "dynamic DNS", "address as host", "unusual port", "random name", "brand in own",
    "brand in subdomain", "brand in path", "domain in subdomain", "system folder", "lures in host", "path: domain",
    "path: hash", "path: script", "stored page", *FAMOUS,
)  # fmt: skip
_REASSURING = ("established site", "path: file", "suffix: share established")


@dataclass(frozen=True)
class UrlExamples:
    """Labelled URLs and their measures.

    `table` has `url`, `label`, `source`, `site` and `has_path`. A row that `is_added` is never tested on, and one that
    is not `is_learned` is only tested on.
    """

    table: pl.DataFrame
    urls: MeasuredUrls

    @classmethod
    def of(cls, table: pl.DataFrame) -> "UrlExamples":
        """Measure URLs, and add the home page of each benign host, since few sources list any without a path."""
        table = table.with_columns(is_added=False, is_learned=table.get_column("is_learned", default=True))
        benign = table.filter("is_learned", ~pl.col("label").cast(pl.Boolean))
        parts = split_urls(benign["url"])
        homes = benign.with_columns(url=parts["host"], source=pl.lit("home pages"), is_added=True)
        table = pl.concat([table, homes.filter(parts["rest"] != "").unique("url", keep="first", maintain_order=True)])
        urls = measure_urls(table["url"])
        return cls(table.with_columns(urls.parts["site"], has_path=urls.parts["path"] != ""), urls)


@dataclass(frozen=True)
class FittedUrlModel:
    """A model's weights and its threshold."""

    arrays: dict[str, Array]
    threshold: float

    def score(self, urls: pl.Series) -> Array:
        """Score URLs as a scan would, rules included."""
        return UrlModel(self.arrays, self.threshold).judge(urls).scores

    def export_files(self) -> dict[str, bytes]:
        """Return the file of weights by its name."""
        return {WEIGHTS: pack_arrays(self.arrays)}


def fit(examples: UrlExamples, train: Array, false_alarms: float = FALSE_ALARMS) -> FittedUrlModel:
    """Learn from the rows at `train`. The trees and the threshold see n-gram scores only of sites left out."""
    table, urls = examples.table, examples.urls
    labels, weights = table["label"].to_numpy().astype(np.int8), np.zeros(table.height)
    weights[train] = _weigh_examples(table[train])
    sites = table["site"].rank("dense").to_numpy()
    folds = np.random.default_rng(0).integers(_FOLDS, size=sites.max() + 1)[sites]
    sums = np.zeros((table.height, len(grams.VIEWS), 2), np.float32)
    for fold in range(_FOLDS):
        linear = _fit_linear(urls.texts, labels, weights, train[folds[train] != fold])
        sums[folds == fold] = grams.sum_views(urls.texts, linear)[folds == fold]
    rows, directions = urls.join_rows(sums), tuple((name in _SUSPECT) - (name in _REASSURING) for name in FEATURES)
    learned, spare = train[folds[train] != 0], train[folds[train] == 0]
    # The rules overrule the trees on excused URLs, so those would only use up splits.
    learned = learned[~urls.parts.select(IS_EXCUSED).to_series().to_numpy()[learned]]
    benign_weights = np.where(table["has_path"], _BENIGN_PATH_WEIGHT, _BENIGN_HOST_WEIGHT)
    tree_weights = weights * np.where(labels, 1, benign_weights)
    trees = XGBClassifier(**_TREES, monotone_constraints=directions, base_score=0.5, random_state=0)
    trees.fit(rows[learned], labels[learned], sample_weight=tree_weights[learned])
    linear = _fit_linear(urls.texts, labels, weights, train)
    scale = np.abs(linear).max(0) / 127
    arrays = {**export_boosted_trees(trees), "weights": np.round(linear / scale).astype(np.int8), "scale": scale}
    spare = spare[(labels[spare] == 0) & ~table["is_added"].to_numpy()[spare]]
    scores = sigmoid(trees.predict(rows[spare], output_margin=True))
    return FittedUrlModel(arrays, _choose_threshold(scores, urls.parts[spare], false_alarms))


def _weigh_examples(table: pl.DataFrame) -> Array:
    """Weigh large sites and sources less, and the two classes the same both with a path and without one."""
    weight = pl.col("weight")
    table = table.with_columns(weight=pl.len().over("site", "label") ** -0.5)
    table = table.with_columns(weight / weight.sum().over("source", "label") ** 0.5)
    table = table.with_columns(weight * weight.sum().over("has_path") / weight.sum().over("has_path", "label"))
    return (table["weight"] / table["weight"].mean()).to_numpy()


def _choose_threshold(scores: Array, parts: pl.DataFrame, false_alarms: float) -> float:
    """Return the threshold at which this share of the benign URLs alerts, also among the sites not established."""
    ruled = parts.select(pl.when(IS_DECEPTIVE).then(1.0).when(IS_EXCUSED).then(0.0).otherwise(pl.Series(scores)))
    every = ruled.to_series().to_numpy()
    groups = (every, every[~parts["is_established"].to_numpy()])
    return min(max(0.5, *(choose_threshold(group, false_alarms) for group in groups if len(group))), 0.999)


def _fit_linear(texts: Texts, labels: Array, weights: Array, train: Array) -> Array:
    """Return each slot's weight by logistic regression and by naive Bayes."""
    random = np.random.default_rng(0)
    order = np.concatenate([random.permutation(train) for _ in range(_EPOCHS)])
    state, counts = np.zeros((1 << grams.SLOT_BITS, 2), np.float32), np.ones((1 << grams.SLOT_BITS, 2), np.float32)
    slots, used = np.empty((len(grams.VIEWS), grams.MOST_GRAMS), np.uint32), np.zeros(len(grams.VIEWS), np.int64)
    _descend(texts.data, texts.starts, labels, weights, order, _RATE, slots, used, state)
    _count_grams(texts.data, texts.starts, labels, weights, train, slots[0], counts)
    return np.stack([state[:, 0], np.log(counts[:, 1] / counts[:, 0])], 1)


@kernel
def _count_grams(
    data: Array, starts: Array, labels: Array, weights: Array, rows: Array, slots: Array, counts: Array
) -> None:
    """Add up the weight of each class's URLs in each slot, for naive Bayes."""
    for row in rows:
        for view in range(grams.PATH + 1):
            item = view * len(labels) + row
            for at in range(grams.fill_slots(data, starts[item], starts[item + 1], view, slots)):
                counts[slots[at], labels[row]] += weights[row]


@kernel
def _descend(
    data: Array, starts: Array, labels: Array, weights: Array, order: Array, rate: float, slots: Array, used: Array,
    state: Array,
) -> None:  # fmt: skip
    """Run AdaGrad on the host and on the path apart. `state` has each slot's weight and its squared gradients."""
    for row in order:
        for first, last in ((0, grams.PATH), (grams.PATH, grams.PATH + 1)):
            logit = 0.0
            for view in range(first, last):
                item, total = view * len(labels) + row, 0.0
                used[view] = grams.fill_slots(data, starts[item], starts[item + 1], view, slots[view])
                for at in range(used[view]):
                    total += state[slots[view, at], 0]
                logit += total / np.sqrt(used[view])
            error = (1 / (1 + np.exp(-logit)) - labels[row]) * weights[row]
            for view in range(first, last):
                gradient = np.float32(error / np.sqrt(used[view]))
                for at in range(used[view]):
                    slot = state[slots[view, at]]
                    slot[1] += gradient * gradient
                    slot[0] -= np.float32(rate) * gradient / np.sqrt(slot[1] + np.float32(0.05))
