"""The flows behind the default CIC models, each with the `meter` that wrote it and its `fold`."""

from pathlib import Path
from zlib import crc32

import polars as pl

from threatsift.engine.flows import Metering
from threatsift.errors import InputError
from threatsift.inputs.rows.views import FLOW_MEASURES, FlowView
from threatsift.inputs.sources import Source
from threatsift.learning.data.labelled_captures import find_captures
from threatsift.learning.data.labelled_tables import Labelling, Say, load_tables
from threatsift.learning.recipes._rows.cic_flows import FROM_ORIGINAL, list_cic_credits, load_cic_measures
from threatsift.records.settings import Settings

METERS = (
    "the CIC-DDoS2019 meter",
    "the corrected CIC-IDS2017 meter",
    "the original CIC-IDS2017 meter",
    "an office's meter of 2018",
)
OURS = "our own meter"
_OTHER_CREDITS = [
    ("Office flows, presumed benign", "UNB, in the CICFlowMeter repository", "MIT-style"),
    (
        "Captures of 69 publishers, presumed benign",
        "Authors of course and lab repositories; Kurose and Ross; Campos and OConnor, CSET 2021; and others",
        "Mostly none stated; no packet of theirs is shipped",
    ),
    ("DDoS Packet Capture Collection", "L.F. Haaijer, StopDDoS, 2022", "Free to use for DDoS protection"),
]
OUTSIDE = {"CSE-CIC-IDS2018": ["flows/samples/cse_cic_ids2018_validation.csv"]}
# So that a few busy captures do not stand for all networks.
_MOST_PER_CAPTURE = 200


def load_flows_by_meter(data: Path, say: Say) -> pl.DataFrame:
    """Load the CIC tables and captures of other networks. A share of the benign publishers goes with each meter."""
    recent, corrected, original, office = map(pl.lit, METERS)
    meter = pl.when(FROM_ORIGINAL).then(original).when(year=2017).then(corrected).otherwise(recent)
    parts = [
        load_cic_measures(data / "flows", say).with_columns(meter=meter, fold=meter),
        _load_office_flows(data, say).with_columns(meter=office, fold=office),
    ]
    for capture in find_captures([str(data / "traffic")], Labelling(), say):
        if not capture.infected:
            fold = METERS[crc32(capture.network.encode()) % len(METERS)]
            flows = _meter_capture(Path(capture.path)).sample(fraction=1, shuffle=True, seed=0).head(_MOST_PER_CAPTURE)
            parts.append(flows.with_columns(label=0, family=pl.lit("Benign"), fold=pl.lit(fold)))
    for path in sorted((data / "captures/ddos").iterdir()):
        if not path.name.startswith("cicddos2019"):  # those packets are in the tables
            flows, family = (
                _meter_capture(path).filter(bwd_packets=0),
                pl.lit(f"StopDDoS {path.name.partition('.')[0]}"),
            )
            parts.append(flows.with_columns(label=1, family=family, fold=pl.lit("none")))
    return pl.concat(parts, how="diagonal_relaxed")


def list_credits(flows: pl.DataFrame) -> list[tuple[str, ...]]:
    """Return the credit for each source of these flows."""
    return [*list_cic_credits(flows), *_OTHER_CREDITS]


def _load_office_flows(data: Path, say: Say) -> pl.DataFrame:
    names = sorted(map(str, (data / "captures/benign").glob("unb_office_*.csv.gz")))
    tables = load_tables(names, Labelling(benign=["CIC"]), say)
    flows = pl.concat(table.read_view(FlowView(table.table)) for table in tables)
    return flows.with_columns(label=0, family=pl.lit("Benign"), year=2018)


def _meter_capture(path: Path) -> pl.DataFrame:
    metering = Metering(Settings())
    frames = list(metering.read_flows([Source(str(path))]))
    if not frames:
        raise InputError(f"{path}: {metering.reports[0].message or 'it holds no flows'}")
    flows = pl.concat(frames).sort("start_us", "src_port", *FLOW_MEASURES)
    return flows.select(pl.col(FLOW_MEASURES).cast(pl.Float64), meter=pl.lit(OURS), year=0)
