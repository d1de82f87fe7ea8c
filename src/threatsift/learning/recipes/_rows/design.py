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
from threatsift.learning.recipes._rows.cic_flows import with_other_meters
from threatsift.learning.recipes._rows.recipe import files_of
from threatsift.learning.recipes.bundles import Built, describe_bundled
from threatsift.learning.recipes.interface import Scored


@dataclass
class Design:
    view: str
    features: Sequence[str]
    classifier: Classifier
    false_alarms: float
    # So that the large families do not drown the small ones.
    most_per_family: int = 100_000
    vocabularies: dict[str, list[str]] = field(default_factory=dict)

    def rows(self, flows: pl.DataFrame) -> Array:
        return features.encode_rows(features.compute_features(flows, self.view, self.features), self.vocabularies)

    def distinct(self, flows: pl.DataFrame) -> pl.DataFrame:
        return flows[splits.find_distinct(self.rows(flows), flows["label"].to_numpy())]

    def fit(self, flows: pl.DataFrame) -> tuple[Classifier, float, Array]:
        """The classifier, its threshold from benign rows held aside, and the rows it learned from."""
        flows = flows.sample(fraction=1, shuffle=True, seed=0)
        aside = (pl.col("label") == 0) & (pl.int_range(pl.len()) % 5 == 0)
        most = pl.when(pl.col("label") == 0).then(8).otherwise(1) * self.most_per_family
        learning = flows.filter(~aside).filter(pl.int_range(pl.len()).over("family", "year") < most)
        learning = with_other_meters(learning) if self.view == "flow" else learning
        rows = self.rows(learning)
        classifier = clone(self.classifier).fit(rows, learning["label"].to_numpy())
        return (
            classifier,
            choose_threshold(classifier.scores(self.rows(flows.filter(aside))), self.false_alarms),
            rows,
        )

    def scored(self, fitted: tuple[Classifier, float, Array], flows: pl.DataFrame) -> Scored:
        return Scored(
            flows["label"].to_numpy(), fitted[0].scores(self.rows(flows)), flows["family"].to_numpy(), fitted[1]
        )

    def random_split(self, flows: pl.DataFrame) -> dict[str, Any]:
        _, train, test = splits.hold_out(flows["label"].to_numpy())
        return self.scored(self.fit(flows[train]), flows[test]).result(
            "a fifth of the distinct rows of its own sources"
        )

    def built(
        self, name: str, fitted: tuple[Classifier, float, Array], training_data: list[tuple[str, ...]], **fields: Any
    ) -> Built:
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
        return model, files_of(fitted[0], fitted[2])
