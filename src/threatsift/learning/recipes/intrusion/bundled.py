"""The bundled `intrusion` models."""

from pathlib import Path

import polars as pl

from threatsift.detectors._shared.rows import features
from threatsift.inputs.rows.views import UNSW_MEASURES, UnswView
from threatsift.learning.data.flow_data import load_unsw
from threatsift.learning.data.labelled_tables import Say
from threatsift.learning.estimators import Classifier
from threatsift.learning.recipes._rows import meters
from threatsift.learning.recipes._rows.across_meters import AcrossMeters
from threatsift.learning.recipes._rows.design import Design
from threatsift.learning.recipes.bundles import Built, Bundle

_UNSW = (
    "UNSW-NB15 (the testing partition, 5,000 training rows and raw samples)",
    "Nour Moustafa and Jill Slay, UNSW Canberra, MilCIS 2015",
    "Free for academic research; commercial use needs the authors' agreement",
)


def build_intrusion_cic(data: Path, say: Say) -> Built:
    """Build `intrusion-cic`, and measure it on each meter that is left out."""
    design, flows = AcrossMeters(), meters.load_flows_by_meter(data, say)
    results = [*design.leave_each_meter_out(flows), design.measure_random_split(design.keep_distinct(flows))]
    description = "Attack flows in CICFlowMeter tables: floods, scans, password guessing, web attacks and bots."
    return design.build(
        "intrusion-cic", design.fit(flows), meters.list_credits(flows), description=description, results=results
    )


def build_intrusion_unsw(data: Path, say: Say) -> Built:
    """Build `intrusion-unsw`, and measure it on held-out rows and on the raw samples."""
    tables = [table for table in load_unsw(data / "flows", say) if len(table.labels) >= 5000]
    flows = pl.concat(
        table.read_view(UnswView(table.table)).with_columns(
            label=table.labels.cast(pl.Int64), family=table.families, year=2015, raw=bool(table.table.find("srcip"))
        )
        for table in tables
    )
    # TTLs and window sizes mark the laboratory's attacking hosts, and sequence numbers are noise.
    names = [name for name in UNSW_MEASURES if name[1:] not in ("ttl", "win", "tcpb")]
    trees = Classifier("xgboost", {"n_estimators": 120, "max_depth": 7, "learning_rate": 0.15})
    design = Design("unsw", names, trees, 0.02, vocabularies=features.build_vocabularies(flows.select(names)))
    flows = design.keep_distinct(flows.with_columns(pl.col(pl.Float64).cast(pl.Float32)))
    across = design.score(design.fit(flows.filter(~pl.col("raw"))), flows.filter("raw"))
    results = [design.measure_random_split(flows), across.to_result("the raw samples, left out of training")]
    files = " ".join(sorted(Path(table.source).name for table in tables))
    description = "Attack flows in UNSW-NB15 tables."
    return design.build(
        "intrusion-unsw",
        design.fit(flows),
        description=description,
        training_data=[(*_UNSW, files)],
        results=results,
    )


MODELS = {
    "intrusion-cic": Bundle(build_intrusion_cic, meters.OUTSIDE),
    "intrusion-unsw": Bundle(build_intrusion_unsw),
}
