"""The bundled models for flow tables."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import polars as pl
from sklearn.base import clone

from threatsift._util.arrays import Array, threshold_for
from threatsift.detectors._shared.rows import features
from threatsift.inputs.tables.views import UNSW_MEASURES, UnswView
from threatsift.learning.bundling.bundles import Built, bundled
from threatsift.learning.bundling.cic_flows import cic_measures, with_other_meters
from threatsift.learning.data import splits
from threatsift.learning.data.flow_data import flood_rows, load_unsw
from threatsift.learning.data.labelled_tables import Say
from threatsift.learning.estimators import Classifier
from threatsift.learning.measuring import metrics
from threatsift.learning.recipes.interface import Scored
from threatsift.learning.recipes.rows import files_of

_CIC = "Canadian Institute for Cybersecurity, University of New Brunswick"
_CIC_2019 = (
    "CIC-DDoS2019 (samples)",
    f"{_CIC}; Sharafaldin, Lashkari, Hakak and Ghorbani, ICCST 2019",
    "May be redistributed with citation",
)
_CIC_2017 = (
    "CIC-IDS2017 (samples)",
    f"{_CIC}; Sharafaldin, Lashkari and Ghorbani, ICISSP 2018; corrected by Liu et al., IEEE CNS 2022",
    "Citation requested",
)
_UNSW = (
    "UNSW-NB15 (the testing partition, 5,000 training rows and raw samples)",
    "Nour Moustafa and Jill Slay, UNSW Canberra, MilCIS 2015",
    "Free for academic research; commercial use needs the authors' agreement",
)
_ORIGINAL = "original_extractor_sample.parquet"
_FROM_ORIGINAL = pl.col("file") == _ORIGINAL

# Whatever its family, a flood's flow is no less suspect for getting fewer answers, lasting longer or
# sending only full packets. Holding the trees to that keeps them from learning one tool's habits.
_FLOOD_FEATURES = {
    "fwd_packets": 0, "bwd_packets": 0, "fwd_payload_mean_bytes": 0, "bwd_payload_bytes": 0, "reply_share": -1,
    "duration_ms": 1, "fwd_payload_min_bytes": 1, "bwd_payload_min_bytes": -1, "fwd_payload_bytes": 0,
}  # fmt: skip


@dataclass
class _Design:
    view: str
    features: Sequence[str]
    classifier: Classifier
    false_alarms: float
    # So that the large families do not drown the small ones.
    most_per_family: int = 100_000
    vocabularies: dict[str, list[str]] = field(default_factory=dict)

    def rows(self, flows: pl.DataFrame) -> Array:
        return features.encoded(features.feature_frame(flows, self.view, self.features), self.vocabularies)

    def distinct(self, flows: pl.DataFrame) -> pl.DataFrame:
        return flows[splits.distinct(self.rows(flows), flows["label"].to_numpy())]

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
            threshold_for(classifier.scores(self.rows(flows.filter(aside))), self.false_alarms),
            rows,
        )

    def scored(self, fitted: tuple[Classifier, float, Array], flows: pl.DataFrame) -> Scored:
        return Scored(
            flows["label"].to_numpy(), fitted[0].scores(self.rows(flows)), flows["family"].to_numpy(), fitted[1]
        )

    def random_split(self, flows: pl.DataFrame) -> dict[str, Any]:
        _, train, test = splits.holdout(flows["label"].to_numpy())
        return self.scored(self.fit(flows[train]), flows[test]).result(
            "a fifth of the distinct rows of its own sources"
        )

    def built(
        self, name: str, fitted: tuple[Classifier, float, Array], training_data: list[tuple[str, ...]], **fields: Any
    ) -> Built:
        model = bundled(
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


def _credits(flows: pl.DataFrame) -> list[tuple[str, ...]]:
    return [
        (*credit, " ".join(flows.filter(year=year)["file"].unique().sort()))
        for year, credit in ((2019, _CIC_2019), (2017, _CIC_2017))
    ]


def _floods(data: Path, say: Say, design: _Design) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The flows to learn from, and those of the original 2017 meter, which are only ever tested on."""
    flows = cic_measures(data / "flows", say)
    flows = flows.filter(flood_rows(flows["label"].to_numpy(), flows["family"].to_numpy()))
    return design.distinct(flows.filter(~_FROM_ORIGINAL)), flows.filter(_FROM_ORIGINAL)


def ddos_table(data: Path, say: Say) -> Built:
    settings = {"n_estimators": 40, "max_depth": 5, "learning_rate": 0.3, "max_bin": 64}
    trees = Classifier("xgboost", {**settings, "monotone_constraints": tuple(_FLOOD_FEATURES.values())})
    design = _Design("flow", list(_FLOOD_FEATURES), trees, 0.015, most_per_family=800)
    flows, original = _floods(data, say, design)
    fitted = design.fit(flows)
    families = [
        design.scored(design.fit(flows[train]), flows[test]).result(f"without the family {family}")
        for family, train, test in splits.families_left_out(flows["label"].to_numpy(), flows["family"].to_numpy(), 500)
    ]
    results = [
        design.random_split(flows),
        design.scored(fitted, original).result("the floods and benign rows of the original CIC-IDS2017 meter"),
        {
            "protocol": "each family left out, mean",
            "metrics": metrics.over_folds([each["metrics"] for each in families]),
        },
        *families,
    ]
    description = "Flood flows in CICFlowMeter tables."
    return design.built("ddos-table", fitted, description=description, training_data=_credits(flows), results=results)


def ddos_transformer(data: Path, say: Say) -> Built:
    network = Classifier("transformer", {"epochs": 8, "patience": 8, "slowdown": 0.7})
    design = _Design("flow", features.ELEVEN, network, 0.01, most_per_family=1000)
    flows, original = _floods(data, say, design)
    _, train, test = splits.holdout(flows["label"].to_numpy())
    fitted = design.fit(flows[train])
    results = [
        design.scored(fitted, flows[test]).result("a fifth of the distinct rows of its own sources"),
        design.scored(fitted, original).result("the floods and benign rows of the original CIC-IDS2017 meter"),
    ]
    description = "Flood flows, by the network of Kanagaraj et al. (2026). It runs only when named."
    return design.built(
        "ddos-transformer", fitted, description=description, training_data=_credits(flows), results=results
    )


def intrusion_cic(data: Path, say: Say) -> Built:
    names = [name for name in features.FLOW_FEATURES if name not in ("began_with_syn", "idle_mean_ms")]
    trees = Classifier("xgboost", {"n_estimators": 60, "max_depth": 6, "learning_rate": 0.25})
    design = _Design("flow", names, trees, 0.01, most_per_family=3000)
    everything = cic_measures(data / "flows", say)
    flows = design.distinct(everything)
    across = design.scored(
        design.fit(design.distinct(everything.filter(~_FROM_ORIGINAL))), everything.filter(_FROM_ORIGINAL)
    )
    results = [design.random_split(flows), across.result("the original CIC-IDS2017 meter, left out of training")]
    description = "Attack flows in CICFlowMeter tables: floods, scans, password guessing, web attacks and bots."
    return design.built(
        "intrusion-cic", design.fit(flows), description=description, training_data=_credits(flows), results=results
    )


def intrusion_unsw(data: Path, say: Say) -> Built:
    tables = [table for table in load_unsw(data / "flows", say) if len(table.labels) >= 5000]
    flows = pl.concat(
        table.viewed(UnswView(table.table)).with_columns(
            label=table.labels.cast(pl.Int64), family=table.families, year=2015, raw=bool(table.table.find("srcip"))
        )
        for table in tables
    )
    # TTLs and window sizes mark the laboratory's attacking hosts, and sequence numbers are noise.
    names = [name for name in UNSW_MEASURES if name[1:] not in ("ttl", "win", "tcpb")]
    trees = Classifier("xgboost", {"n_estimators": 120, "max_depth": 7, "learning_rate": 0.15})
    design = _Design("unsw", names, trees, 0.02, vocabularies=features.vocabularies_of(flows.select(names)))
    flows = design.distinct(flows.with_columns(pl.col(pl.Float64).cast(pl.Float32)))
    across = design.scored(design.fit(flows.filter(~pl.col("raw"))), flows.filter("raw"))
    results = [design.random_split(flows), across.result("the raw samples, left out of training")]
    files = " ".join(sorted(Path(table.source).name for table in tables))
    description = "Attack flows in UNSW-NB15 tables."
    return design.built(
        "intrusion-unsw",
        design.fit(flows),
        description=description,
        training_data=[(*_UNSW, files)],
        results=results,
    )
