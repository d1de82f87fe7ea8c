"""What the Internet tries on any address: one summary, and no alert."""

from typing import Any

import polars as pl

from threatsift._util.phrases import format_count, join_words
from threatsift.detectors.probe.contacts import ACTOR, TARGET
from threatsift.detectors.probe.describing import MOST_LISTED, find_covering_network, find_span, list_busiest
from threatsift.detectors.probe.scans import SCANNED_UDP_PORTS
from threatsift.records.observables import of_address
from threatsift.traffic.flows.roles import FIRST_HIGH_PORT
from threatsift.traffic.packets.schema import TCP, UDP

col = pl.col
_FEWEST_ATTEMPTS, _FEWEST_SERVICES = 20, 10
_FLOOD_ATTEMPTS, _FLOOD_US_PER_ATTEMPT = 200, 200_000


def summarise_background(others: pl.DataFrame, scans: pl.DataFrame) -> tuple[str, dict[str, Any]] | None:
    """Return a note and a finding's fields on the failed attempts of the outsiders that are not in `scans`."""
    if others.height < _FEWEST_SERVICES:
        return None
    is_service = (col("dst_port") < FIRST_HIGH_PORT) | col("dst_port").is_in(SCANNED_UDP_PORTS)
    rows = others.filter(~col("answered"), (col("protocol") == TCP) | ((col("protocol") == UDP) & is_service))
    rows = rows.join(scans, ACTOR, "anti") if scans.height else rows
    attempts, span_us = col("count").sum(), col("last_us").max() - col("first_us").min()
    is_flood = (attempts >= _FLOOD_ATTEMPTS) & (span_us < attempts * _FLOOD_US_PER_ATTEMPT)
    rows = rows.filter(~is_flood.over(*TARGET, "dst_port"))
    count = int(rows["count"].sum())
    if count < _FEWEST_ATTEMPTS or rows.n_unique([*TARGET, "dst_port"]) < _FEWEST_SERVICES:
        return None
    sources, targets = rows.n_unique(ACTOR), rows.n_unique(TARGET)
    ports = (
        rows.group_by("dst_port").agg(attempts).sort(-col("count"), "dst_port")["dst_port"].head(MOST_LISTED).to_list()
    )
    subject = find_covering_network(rows) or list_busiest(rows, TARGET)[0]
    words = f"{format_count(count, 'failed attempt')} from {format_count(sources, 'source')}"
    words += f" on {format_count(targets, 'target')}"
    note = f"probe took {words} for background scanning, which --all lists"
    if not rows["dst_is_local"].all():
        note += " (if some of those sources are yours, name them with --inside)"
    top = list_busiest(rows, ACTOR)
    return note, {
        "subject": subject,
        "verdict": "scan",
        "kind": "scan",
        "ports": tuple(ports),
        "title": "Background scanning from outside",
        "reasons": (
            words,
            f"the ports tried most: {join_words([*map(str, ports[:5])])}",
            f"the busiest sources: {join_words(top[:3])}",
        ),
        "details": {"attempts": count, "actors": sources, "targets": targets, "ports": ports, "top_actors": top},
        "observables": (of_address(subject, "peer"),),
        **find_span(rows),
    }
