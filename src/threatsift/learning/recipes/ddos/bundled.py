"""The bundled `ddos` models for flow tables. `ddos-window` has set rates, and is not built."""

from pathlib import Path

import polars as pl

from threatsift.detectors._shared.rows import features
from threatsift.learning.data import splits
from threatsift.learning.data.flow_data import flood_rows
from threatsift.learning.data.labelled_tables import Say
from threatsift.learning.estimators import Classifier
from threatsift.learning.measuring import metrics
from threatsift.learning.recipes._rows import meters
from threatsift.learning.recipes._rows.across_meters import AcrossMeters
from threatsift.learning.recipes._rows.cic_flows import FROM_ORIGINAL, cic_credits, cic_measures
from threatsift.learning.recipes._rows.design import Design
from threatsift.learning.recipes.bundles import Built, Bundle


def _floods(flows: pl.DataFrame) -> pl.DataFrame:
    return flows.filter(flood_rows(flows["label"].to_numpy(), flows["family"].to_numpy()))


def ddos_table(data: Path, say: Say) -> Built:
    # It does without these so that it can read a table cut down to the transformer paper's columns.
    design = AcrossMeters(without=("fwd_payload_max_bytes", "bwd_payload_max_bytes", "gap_max_ms"))
    flows = _floods(meters.flows_by_meter(data, say))
    distinct = design.distinct(flows)
    families = [
        design.scored(design.fit(distinct[train]), distinct[test]).result(f"without the family {family}")
        for family, train, test in splits.families_left_out(
            distinct["label"].to_numpy(), distinct["family"].to_numpy(), 500
        )
        # The original meter's "DoS" merges four of the other families.
        if family != "DoS"
    ]
    results = [
        *design.each_meter_left_out(flows),
        design.random_split(distinct),
        {
            "protocol": "each family left out, mean",
            "metrics": metrics.over_folds([each["metrics"] for each in families]),
        },
        *families,
    ]
    description = "Flood flows in CICFlowMeter tables."
    return design.built(
        "ddos-table", design.fit(flows), meters.credits_of(flows), description=description, results=results
    )


def ddos_transformer(data: Path, say: Say) -> Built:
    network = Classifier("transformer", {"epochs": 8, "patience": 8, "slowdown": 0.7})
    design = Design("flow", features.ELEVEN, network, 0.01, most_per_family=1000)
    floods = _floods(cic_measures(data / "flows", say))
    flows, original = design.distinct(floods.filter(~FROM_ORIGINAL)), floods.filter(FROM_ORIGINAL)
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
