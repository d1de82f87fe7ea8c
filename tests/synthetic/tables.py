"""Labelled tables with known properties."""

import numpy as np
import polars as pl

from tests.support import read_flows
from tests.synthetic import scenarios
from tests.synthetic.captures import write_pcap


def clean_table(rows=3000, seed=0):
    """Each measurement says a little about the label, and none gives it away."""
    random = np.random.default_rng(seed)
    label = (random.random(rows) < 0.4).astype(int)
    columns = {f"measure_{number}": random.normal(label * 0.7, 1) for number in range(6)}
    service = np.where(random.random(rows) < 0.3 + 0.2 * label, "http", "dns")
    return pl.DataFrame({**columns, "service": service, "label": label})


def labelled_flows(folder, seed=1):
    """The output of `threatsift flows` for a flood amid office traffic, labelled as a user would."""
    capture = write_pcap(folder / "mixed.pcap", scenarios.office(200), scenarios.flood(200, seed=seed))
    flows = read_flows(capture)[0]
    is_flood = (pl.col("dst_ip") == scenarios.HOST) & (pl.col("bwd_packets") == 0)
    random = np.random.default_rng(seed)
    # Otherwise all flood rows would be one row, repeated.
    padding = pl.when(is_flood).then(pl.Series(random.integers(7, 900, flows.height))).otherwise(0)
    return capture, flows.with_columns(
        pl.col("fwd_payload_bytes") + padding,
        pl.col("duration_us") + pl.Series(random.integers(0, 900, flows.height)),
        label=pl.when(is_flood).then(pl.lit("flood")).otherwise(pl.lit("BENIGN")),
    )


def cic_table(rows=40):
    """Web requests, then unanswered SYNs, under the column names of CIC-IDS2017."""
    random = np.random.default_rng(0)
    web = np.arange(rows) < rows * 0.8
    sent = np.where(web, random.integers(5, 14, rows), random.integers(2, 5, rows) * 2)
    received = np.where(web, sent + random.integers(-1, 3, rows), 0)
    duration = np.where(web, random.integers(60_000, 900_000, rows), random.integers(20, 90, rows) * 1_000_003)
    request, answer = web * random.integers(300, 600, rows), web * 1460
    columns = {
        "Flow Duration": duration,
        "Total Fwd Packets": sent,
        "Total Backward Packets": received,
        "Total Length of Fwd Packets": request * 2,
        "Total Length of Bwd Packets": answer * 3 + web * random.integers(0, 900, rows),
        "Fwd Packet Length Max": request,
        "Fwd Packet Length Min": 0 * sent,
        "Bwd Packet Length Max": answer,
        "Bwd Packet Length Min": 0 * sent,
        "Flow Packets/s": ((sent + received) * 1e6 / duration).round(4),
        "Flow IAT Max": duration // 2,
        "SYN Flag Count": 0 * sent,
        "PSH Flag Count": 1 + 0 * sent,
        "ACK Flag Count": 0 * sent,
        "Idle Mean": ~web * (duration // 2),
        "Label": np.where(web, "BENIGN", "Syn"),
    }
    return pl.DataFrame(columns)
