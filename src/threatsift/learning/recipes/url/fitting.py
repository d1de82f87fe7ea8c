"""Fitting the model of URLs: linear models of the n-grams of host and path, and trees on top of them."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from xgboost import XGBClassifier

from threatsift._util.arrays import Array, sigmoid, threshold_for
from threatsift._util.kernels import kernel
from threatsift._util.texts import Texts
from threatsift.learning.fitting.exporting import boosted_trees, packed
from threatsift.models.folder import WEIGHTS
from threatsift.models.urls import grams
from threatsift.models.urls.features import FEATURES, LINEAR, Measured, measure_urls
from threatsift.models.urls.rules import IS_DECEPTIVE, IS_EXCUSED
from threatsift.models.urls.scoring import UrlModel
from threatsift.names.url_parts import split_urls

# Among the sources that it learned from. Other sources alert up to three times as often.
FALSE_ALARMS = 0.003
_FOLDS, _EPOCHS, _RATE = 4, 2, 0.7
_TREES = {
    "n_estimators": 110, "max_depth": 6, "learning_rate": 0.13, "colsample_bynode": 0.5, "min_child_weight": 5,
    "max_bin": 64,
}  # fmt: skip
# Held to these directions, the trees cannot learn one collector's habits.
_SUSPECT = (
    *LINEAR, "shared hosting", "dynamic DNS", "address as host", "unusual port", "random name", "brand in own",
    "brand in subdomain", "brand in path", "domain in subdomain", "system folder", "lures in host", "path: domain",
    "path: hash", "path: script",
)  # fmt: skip


@dataclass(frozen=True)
class Examples:
    """`table` has `url`, `label`, `source`, `site`, `has_path` and `is_added`. Added rows are only learned from."""

    table: pl.DataFrame
    urls: Measured

    @classmethod
    def of(cls, table: pl.DataFrame) -> "Examples":
        """The home page of each benign host is added, since few sources list benign URLs without a path."""
        table, benign = table.with_columns(is_added=False), table.filter(~pl.col("label").cast(pl.Boolean))
        parts = split_urls(benign["url"])
        homes = benign.with_columns(url=parts["host"], source=pl.lit("home pages"), is_added=True)
        table = pl.concat([table, homes.filter(parts["rest"] != "").unique("url", keep="first", maintain_order=True)])
        urls = measure_urls(table["url"])
        return cls(table.with_columns(urls.parts["site"], has_path=urls.parts["path"] != ""), urls)


@dataclass(frozen=True)
class Fitted:
    arrays: dict[str, Array]
    threshold: float

    def scores(self, urls: pl.Series) -> Array:
        return UrlModel(self.arrays, self.threshold).judge(urls).scores

    def files(self) -> dict[str, bytes]:
        return {WEIGHTS: packed(self.arrays)}


def fit(examples: Examples, train: Array, false_alarms: float = FALSE_ALARMS) -> Fitted:
    """Learn from the rows at `train`. The trees and the threshold see n-gram scores only of sites left out."""
    table, urls = examples.table, examples.urls
    labels, weights = table["label"].to_numpy().astype(np.int8), np.zeros(table.height)
    weights[train] = _weights(table[train])
    sites = table["site"].rank("dense").to_numpy()
    folds = np.random.default_rng(0).integers(_FOLDS, size=sites.max() + 1)[sites]
    sums = np.zeros((table.height, len(grams.VIEWS), 2), np.float32)
    for fold in range(_FOLDS):
        linear = _linear(urls.texts, labels, weights, train[folds[train] != fold])
        sums[folds == fold] = grams.sum_views(urls.texts, linear)[folds == fold]
    rows, directions = urls.join_rows(sums), tuple(int(name in _SUSPECT) for name in FEATURES)
    learned, spare = train[folds[train] != 0], train[folds[train] == 0]
    trees = XGBClassifier(**_TREES, monotone_constraints=directions, base_score=0.5, random_state=0)
    trees.fit(rows[learned], labels[learned], sample_weight=weights[learned])
    linear = _linear(urls.texts, labels, weights, train)
    scale = np.abs(linear).max(0) / 127
    arrays = {**boosted_trees(trees), "weights": np.round(linear / scale).astype(np.int8), "scale": scale}
    spare = spare[(labels[spare] == 0) & ~table["is_added"].to_numpy()[spare]]
    scores = sigmoid(trees.predict(rows[spare], output_margin=True))
    return Fitted(arrays, _threshold(scores, urls.parts[spare], false_alarms))


def _weights(table: pl.DataFrame) -> Array:
    """Large sites and sources count for less. The classes weigh the same both with a path and without one."""
    weight = pl.col("weight")
    table = table.with_columns(weight=pl.len().over("site", "label") ** -0.5)
    table = table.with_columns(weight / weight.sum().over("source", "label") ** 0.5)
    table = table.with_columns(weight * weight.sum().over("has_path") / weight.sum().over("has_path", "label"))
    return (table["weight"] / table["weight"].mean()).to_numpy()


def _threshold(scores: Array, parts: pl.DataFrame, false_alarms: float) -> float:
    ruled = parts.select(pl.when(IS_DECEPTIVE).then(1.0).when(IS_EXCUSED).then(0.0).otherwise(pl.Series(scores)))
    return min(max(threshold_for(ruled.to_series().to_numpy(), false_alarms), 0.5), 0.999)


def _linear(texts: Texts, labels: Array, weights: Array, train: Array) -> Array:
    random = np.random.default_rng(0)
    order = np.concatenate([random.permutation(train) for _ in range(_EPOCHS)])
    state, counts = np.zeros((1 << grams.SLOT_BITS, 2), np.float32), np.ones((1 << grams.SLOT_BITS, 2), np.float32)
    slots, used = np.empty((len(grams.VIEWS), grams.MOST_GRAMS), np.uint32), np.zeros(len(grams.VIEWS), np.int64)
    _descend(texts.data, texts.starts, labels, weights, order, _RATE, slots, used, state)
    _count(texts.data, texts.starts, labels, weights, train, slots[0], counts)
    return np.stack([state[:, 0], np.log(counts[:, 1] / counts[:, 0])], 1)


@kernel
def _count(data: Array, starts: Array, labels: Array, weights: Array, rows: Array, slots: Array, counts: Array) -> None:
    """For naive Bayes: the weight of each class's URLs in each slot."""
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
    """AdaGrad, on the host and on the path apart. `state` has each slot's weight and its squared gradients."""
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
