"""The public CIC tables as one set of flow measures, with copies as other meters would have written them."""

from pathlib import Path

import numpy as np
import polars as pl

from threatsift.inputs.rows.views import FlowView
from threatsift.learning.data.flow_data import load_cic
from threatsift.learning.data.labelled_tables import LabelledTable, Say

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
FROM_ORIGINAL = pl.col("file") == "original_extractor_sample.parquet"


def load_cic_measures(folder: Path, say: Say) -> pl.DataFrame:
    """Return `FLOW_MEASURES` with `label`, `family`, `file` and `year`, from the tables of 500 rows or more."""

    def read_measures(table: LabelledTable, year: int) -> pl.DataFrame:
        return table.read_view(FlowView(table.table)).with_columns(
            label=table.labels.cast(pl.Int64), family=table.families, file=pl.lit(Path(table.source).name), year=year
        )

    tables = zip(load_cic(folder, say), (2019, 2017), strict=True)
    return pl.concat(
        read_measures(table, year) for group, year in tables for table in group if len(table.labels) >= 500
    )


def list_cic_credits(flows: pl.DataFrame) -> list[tuple[str, ...]]:
    """Return the credit for each CIC data set, with those of its files that these flows came from."""
    return [
        (*credit, " ".join(flows.filter(year=year)["file"].unique().sort()))
        for year, credit in ((2019, _CIC_2019), (2017, _CIC_2017))
    ]


def add_other_meters(flows: pl.DataFrame) -> pl.DataFrame:
    """Add what the same traffic looks like through a clean tap, and through the original CICFlowMeter."""
    return pl.concat(
        [flows, simulate_single_tap(flows.filter(year=2019)), simulate_other_cuts(flows.filter(year=2017))]
    )


def simulate_single_tap(flows: pl.DataFrame) -> pl.DataFrame:
    """Halve the flows of CIC-DDoS2019, which holds every packet twice, so that a lone packet is a flow of two."""
    flows = flows.filter(pl.col("fwd_packets") % 2 == 0, pl.col("bwd_packets") % 2 == 0)
    flows = flows.with_columns(pl.col("^(fwd|bwd)_(packets|payload_bytes)$") / 2)
    return flows.with_columns(pl.col("duration_us", "gap_max_us") * (pl.col("fwd_packets") + pl.col("bwd_packets") > 1))


def simulate_other_cuts(flows: pl.DataFrame) -> pl.DataFrame:
    """Copy flows with a lost start and a last silence, since meters cut connections in different places."""
    flows = flows.filter(pl.col("fwd_tcp_flags") > 0, pl.col("bwd_payload_bytes") > 0)
    random = np.random.default_rng(0)
    silence = pl.Series(10 ** random.uniform(3, 8, flows.height))
    lost = pl.Series(random.integers(0, 4, flows.height))
    return flows.with_columns(
        (pl.col("fwd_packets", "bwd_packets") - lost).clip(1),
        duration_us=pl.col("duration_us") + silence,
        gap_max_us=pl.max_horizontal("gap_max_us", silence),
        idle_mean_us=pl.max_horizontal("idle_mean_us", silence * (silence > 5e6)),
        fwd_tcp_flags=pl.col("fwd_tcp_flags") * pl.Series(random.random(flows.height) < 0.5),
    )
