"""The bundled `ddos` models for flow tables. `ddos-window` has set rates, and is not built."""

from pathlib import Path

import polars as pl

from threatsift.detectors._shared.rows import features
from threatsift.learning.data import splits
from threatsift.learning.data.flow_data import flood_rows
from threatsift.learning.data.labelled_tables import Say
from threatsift.learning.estimators import Classifier
from threatsift.learning.measuring import metrics
from threatsift.learning.recipes._rows.cic_flows import FROM_ORIGINAL, cic_credits, cic_measures
from threatsift.learning.recipes._rows.design import Design
from threatsift.learning.recipes.bundles import Built, Bundle

# Whatever its family, a flood's flow is no less suspect for getting fewer answers, lasting longer or
# sending only full packets. Holding the trees to that keeps them from learning one tool's habits.
_FLOOD_FEATURES = {
    "fwd_packets": 0, "bwd_packets": 0, "fwd_payload_mean_bytes": 0, "bwd_payload_bytes": 0, "reply_share": -1,
    "duration_ms": 1, "fwd_payload_min_bytes": 1, "bwd_payload_min_bytes": -1, "fwd_payload_bytes": 0,
}  # fmt: skip


def _floods(data: Path, say: Say, design: Design) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The flows to learn from, and those of the original 2017 meter, which are only ever tested on."""
    flows = cic_measures(data / "flows", say)
    flows = flows.filter(flood_rows(flows["label"].to_numpy(), flows["family"].to_numpy()))
    return design.distinct(flows.filter(~FROM_ORIGINAL)), flows.filter(FROM_ORIGINAL)


def ddos_table(data: Path, say: Say) -> Built:
    settings = {"n_estimators": 40, "max_depth": 5, "learning_rate": 0.3, "max_bin": 64}
    trees = Classifier("xgboost", {**settings, "monotone_constraints": tuple(_FLOOD_FEATURES.values())})
    design = Design("flow", list(_FLOOD_FEATURES), trees, 0.015, most_per_family=800)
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
    return design.built(
        "ddos-table", fitted, description=description, training_data=cic_credits(flows), results=results
    )


def ddos_transformer(data: Path, say: Say) -> Built:
    network = Classifier("transformer", {"epochs": 8, "patience": 8, "slowdown": 0.7})
    design = Design("flow", features.ELEVEN, network, 0.01, most_per_family=1000)
    flows, original = _floods(data, say, design)
    _, train, test = splits.holdout(flows["label"].to_numpy())
    fitted = design.fit(flows[train])
    results = [
        design.scored(fitted, flows[test]).result("a fifth of the distinct rows of its own sources"),
        design.scored(fitted, original).result("the floods and benign rows of the original CIC-IDS2017 meter"),
    ]
    description = "Flood flows, by the network of Kanagaraj et al. (2026). It runs only when named."
    return design.built(
        "ddos-transformer", fitted, description=description, training_data=cic_credits(flows), results=results
    )


MODELS = {"ddos-table": Bundle(ddos_table), "ddos-transformer": Bundle(ddos_transformer)}
