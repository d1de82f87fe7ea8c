"""The design of a bundled row model: how it is fitted, measured and packed."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import polars as pl
from sklearn.base import clone

from threatsift._util.arrays import Array, choose_threshold
from threatsift.detectors._shared.rows import features
from threatsift.learning.data import splits
from threatsift.learning.estimators import Classifier
from threatsift.learning.recipes._rows.cic_flows import add_other_meters
from threatsift.learning.recipes._rows.recipe import export_files
from threatsift.learning.recipes.bundles import Built, describe_bundled
from threatsift.learning.recipes.interface import Scored


@dataclass
class Design:
    """The features, the classifier and the share of false alarms of one bundled row model."""

    view: str
    features: Sequence[str]
    classifier: Classifier
    false_alarms: float
    # So that the large families do not drown the small ones.
    most_per_family: int = 100_000
    vocabularies: dict[str, list[str]] = field(default_factory=dict)

    def encode_rows(self, flows: pl.DataFrame) -> Array:
        """Return the features of these flows as the numbers that the classifier takes."""
        return features.encode_rows(features.compute_features(flows, self.view, self.features), self.vocabularies)

    def keep_distinct(self, flows: pl.DataFrame) -> pl.DataFrame:
        """Keep one of each set of flows that have the same features and label."""
        return flows[splits.find_distinct(self.encode_rows(flows), flows["label"].to_numpy())]

    def fit(self, flows: pl.DataFrame) -> tuple[Classifier, float, Array]:
        """Return the classifier, its threshold from benign rows held aside, and the rows that it learned from."""
        flows = flows.sample(fraction=1, shuffle=True, seed=0)
        aside = (pl.col("label") == 0) & (pl.int_range(pl.len()) % 5 == 0)
        most = pl.when(pl.col("label") == 0).then(8).otherwise(1) * self.most_per_family
        learning = flows.filter(~aside).filter(pl.int_range(pl.len()).over("family", "year") < most)
        learning = add_other_meters(learning) if self.view == "flow" else learning
        rows = self.encode_rows(learning)
        classifier = clone(self.classifier).fit(rows, learning["label"].to_numpy())
        return (
            classifier,
            choose_threshold(classifier.compute_scores(self.encode_rows(flows.filter(aside))), self.false_alarms),
            rows,
        )

    def score(self, fitted: tuple[Classifier, float, Array], flows: pl.DataFrame) -> Scored:
        """Score labelled flows with what `fit` returned."""
        return Scored(
            flows["label"].to_numpy(),
            fitted[0].compute_scores(self.encode_rows(flows)),
            flows["family"].to_numpy(),
            fitted[1],
        )

    def measure_random_split(self, flows: pl.DataFrame) -> dict[str, Any]:
        """Fit on four fifths of these flows, and measure on the rest."""
        _, train, test = splits.hold_out(flows["label"].to_numpy())
        return self.score(self.fit(flows[train]), flows[test]).to_result(
            "a fifth of the distinct rows of its own sources"
        )

    def build(
        self, name: str, fitted: tuple[Classifier, float, Array], training_data: list[tuple[str, ...]], **fields: Any
    ) -> Built:
        """Describe what `fit` returned as a bundled model, and export its weights."""
        model = describe_bundled(
            name,
            training_data,
            takes="rows",
            kind=self.classifier.kind,
            threshold=fitted[1],
            false_alarm_unit="row",
            features=list(self.features),
            parameters={"view": self.view, "vocabularies": self.vocabularies},
            **fields,
        )
        return model, export_files(fitted[0], fitted[2])
