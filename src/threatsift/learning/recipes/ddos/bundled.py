"""The bundled `ddos` models for flow tables. `ddos-window` has set rates, and is not built."""

from dataclasses import replace
from pathlib import Path

import polars as pl

from threatsift._util.arrays import choose_threshold
from threatsift.detectors._shared.rows import features
from threatsift.inputs.rows.views import FlowView
from threatsift.learning.data import splits
from threatsift.learning.data.flow_data import keep_flood_rows
from threatsift.learning.data.labelled_tables import Labelling, Say, load_tables
from threatsift.learning.estimators import Classifier
from threatsift.learning.measuring import metrics
from threatsift.learning.recipes._rows import meters
from threatsift.learning.recipes._rows.cic_flows import FROM_ORIGINAL, list_cic_credits, load_cic_measures
from threatsift.learning.recipes._rows.design import Design
from threatsift.learning.recipes.bundles import Built, Bundle
from threatsift.learning.recipes.ddos.design import FloodDesign

_RT_IOT = (
    "RT-IoT2022",
    "Sharmila and Nagapadma, Cybersecurity 6, 2023; the UCI Machine Learning Repository",
    "CC BY 4.0",
    "rt_iot2022.parquet",
)


def _keep_floods(flows: pl.DataFrame) -> pl.DataFrame:
    return flows.filter(keep_flood_rows(flows["label"].to_numpy(), flows["family"].to_numpy()))


def _read_rt_iot(data: Path, say: Say) -> pl.DataFrame:
    """Return RT-IoT2022's floods and benign rows. Its few devices set no threshold, so they are in no fold."""
    (table,) = load_tables([str(data / "rt-iot2022/rt_iot2022.parquet")], Labelling(), say)
    flows = table.read_view(FlowView(table.table)).with_columns(
        label=table.labels.cast(pl.Int64), family=table.families
    )
    return _keep_floods(flows).with_columns(meter=pl.lit("Zeek's FlowMeter"), fold=pl.lit("none"), year=2022)


def build_ddos_table(data: Path, say: Say) -> Built:
    """Build `ddos-table`, and measure it on each meter and each family that is left out."""
    design, flows = FloodDesign(), _keep_floods(meters.load_flows_by_meter(data, say))
    flows = pl.concat([flows, _read_rt_iot(data, say)], how="diagonal_relaxed")
    distinct, families, at_two_percent = design.keep_distinct(flows), [], []
    for family, train, test in splits.leave_families_out(
        distinct["label"].to_numpy(), distinct["family"].to_numpy(), 500
    ):
        # The original meter's "DoS" merges four of the other families.
        if family != "DoS":
            scored = design.score(design.fit(distinct[train]), distinct[test])
            families.append(scored.to_result(f"without the family {family}"))
            lowered = replace(scored, threshold=choose_threshold(scored.scores[scored.labels == 0], 0.02))
            at_two_percent.append(lowered.to_result(family))
    means = {
        "each family left out, mean": families,
        "each family left out, mean, at 2% false alarms on the tested benign rows": at_two_percent,
    }
    results = [
        *design.leave_each_meter_out(flows),
        design.measure_random_split(distinct),
        *(
            {"protocol": name, "metrics": metrics.average_folds([each["metrics"] for each in own])}
            for name, own in means.items()
        ),
        *families,
    ]
    description = "Flood flows in CICFlowMeter tables."
    return design.build(
        "ddos-table",
        design.fit(flows),
        [*meters.list_credits(flows), _RT_IOT],
        description=description,
        results=results,
    )


def build_ddos_transformer(data: Path, say: Say) -> Built:
    """Build `ddos-transformer`, and measure it on held-out rows and on another meter."""
    network = Classifier("transformer", {"epochs": 8, "patience": 8, "slowdown": 0.7})
    design = Design("flow", features.ELEVEN, network, 0.01, most_per_family=1000)
    floods = _keep_floods(load_cic_measures(data / "flows", say))
    flows, original = design.keep_distinct(floods.filter(~FROM_ORIGINAL)), floods.filter(FROM_ORIGINAL)
    _, train, test = splits.hold_out(flows["label"].to_numpy())
    fitted = design.fit(flows[train])
    results = [
        design.score(fitted, flows[test]).to_result("a fifth of the distinct rows of its own sources"),
        design.score(fitted, original).to_result("the floods and benign rows of the original CIC-IDS2017 meter"),
    ]
    description = "Flood flows, by the network of Kanagaraj et al. (2026). It runs only when named."
    return design.build(
        "ddos-transformer", fitted, description=description, training_data=list_cic_credits(flows), results=results
    )


MODELS = {
    "ddos-table": Bundle(build_ddos_table),
    "ddos-transformer": Bundle(build_ddos_transformer),
}
