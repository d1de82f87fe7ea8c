"""Fitting the weights of `c2` from captures in which only some channel, not every one, is the malware's."""

from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any

import numpy as np
import polars as pl
from scipy.optimize import minimize

from threatsift._util.arrays import Array, sigmoid, threshold_for
from threatsift.detectors.c2.evidence import measured_channels
from threatsift.detectors.c2.families import PROFILE
from threatsift.detectors.c2.observations import Observations
from threatsift.detectors.c2.signs import AGGRAVATING, BEHAVIOURS, EXCUSING, SIGNS, graded
from threatsift.detectors.c2.weights import Weights
from threatsift.engine.assembly import FlowAssembler
from threatsift.learning.data.labelled_captures import LabelledCapture, measured
from threatsift.learning.data.labelled_tables import Labelling
from threatsift.records.batches import Batch, EventBatch, FlowBatch
from threatsift.records.needs import Needs
from threatsift.traffic.addresses import format_addresses
from threatsift.traffic.flows import ANNOTATIONS, SCHEMA
from threatsift.traffic.name_index import NameIndex
from threatsift.traffic.packets import ACK, SYN, TCP

# A capture with the channels that count: in an infected one, those of the listed hosts and peers.
Case = tuple[LabelledCapture, pl.DataFrame]

# Weights start here and are pulled back here, so that a behaviour that the data lacks still counts.
_PRIOR = {**dict.fromkeys(BEHAVIOURS, 6.0), **dict.fromkeys(AGGRAVATING, 1.0), **dict.fromkeys(EXCUSING, -2.0)}
_PRIOR |= {"scheduled": -1.0, "file_sharing": -4.0, "known_service": -6.0, "local_server": -6.0}
_PRIOR_BIAS, _PULL = -5.0, 1.0


def load_cases(captures: Sequence[LabelledCapture], labelling: Labelling) -> list[Case]:
    cases = []
    for capture, channels in measured(captures, labelling, Needs.of("packets", "flows"), _channels):
        for side, listed in (("client", capture.hosts), ("server", capture.peers)):
            if capture.infected and listed and channels.height:
                is_listed = format_addresses(channels[f"{side}_high"], channels[f"{side}_low"]).is_in(listed)
                channels = channels.filter(is_listed & ((channels["swept"] == 0) | (side == "client")))
        cases.append((capture, channels))
    return cases


def _channels(batches: Iterable[Batch]) -> pl.DataFrame:
    seen, names = Observations(), NameIndex()
    for batch in FlowAssembler().run(batches):
        if isinstance(batch, EventBatch):
            names.add(batch.kind, batch.events)
        if isinstance(batch, EventBatch | FlowBatch):
            seen.update(batch)
    return graded(found[0]) if (found := measured_channels(seen, names)) else pl.DataFrame()


@cache
def generated_beacons(count: int = 12) -> list[Case]:
    """Check-ins with jitter and missed beats, of which the real captures have few. They are never tested on."""
    random, cases = np.random.default_rng(0), []
    for _ in range(count):
        beats, jitter = int(10 ** random.uniform(1, 2.5)), random.choice([0.001, 0.1, 0.3])
        gaps_s = 10 ** random.uniform(1, 3.3) * random.uniform(1 - jitter, 1 + jitter, beats)
        starts_us = (1e6 * np.cumsum(gaps_s))[random.random(beats) > 0.05]
        sizes = 10 ** random.uniform(2, 3) * random.uniform(0.97, 1.03, (2, len(starts_us)))
        flows = pl.DataFrame({"start_us": starts_us, "fwd_payload_bytes": sizes[0], "bwd_payload_bytes": sizes[1]})
        flows = flows.with_columns(**{name: 1 for name in SCHEMA if name not in flows}).with_columns(
            src_port=40_000 + pl.int_range(pl.len()),
            dst_port=int(random.choice([80, 443, 443, 4444])),
            protocol=TCP,
            fwd_tcp_flags=SYN | ACK,
            bwd_tcp_flags=SYN | ACK,
        )
        flows = flows.with_columns(**dict.fromkeys(ANNOTATIONS)).cast(pl.Schema(SCHEMA))
        cases.append((LabelledCapture("generated", True, "generated"), _channels([FlowBatch(flows)])))
    return cases


def fit_weights(cases: Sequence[Case]) -> Weights:
    """Logistic regression on each capture's highest channel. No weight may change its sign."""
    cases = [case for case in (*cases, *generated_beacons()) if case[1].height]
    bags = [np.unique(channels.select(*SIGNS, one=1.0).to_numpy(), axis=0) for _, channels in cases]
    labels = np.array([capture.infected for capture, _ in cases], float)
    prior = np.array([*(_PRIOR[name] for name in SIGNS), _PRIOR_BIAS])
    # An infection that shows no behaviour at all has nothing to teach the weights.
    counts = np.array([not capture.infected or _shows_behaviour(channels) for capture, channels in cases])

    def loss(weights: Array) -> tuple[float, Array]:
        highest = np.array([bag[(bag @ weights).argmax()] for bag in bags])[counts]
        logits, away = highest @ weights, weights - prior
        value = np.logaddexp(0, np.where(labels[counts], -logits, logits)).sum() + _PULL * away @ away / 2
        return float(value), highest.T @ (sigmoid(logits) - labels[counts]) + _PULL * away

    bounds = [(0, None) if weight > 0 else (None, 0) for weight in prior]
    *weights, bias = minimize(loss, prior, jac=True, bounds=bounds).x.round(3).tolist()
    return Weights(bias, dict(zip(SIGNS, weights, strict=True)))


def _shows_behaviour(channels: pl.DataFrame) -> bool:
    return bool(channels.select(pl.max_horizontal(*BEHAVIOURS).max() >= 0.3).item())


def case_scores(cases: Sequence[Case], weights: Weights) -> Array:
    return np.array([channels.select(weights.score().max()).item() if channels.height else 0 for _, channels in cases])


def fit(cases: Sequence[Case], false_alarms: float) -> tuple[Weights, float]:
    """The threshold lets at most this share of the benign captures alert, and is never below a half."""
    weights = fit_weights(cases)
    benign = case_scores([case for case in cases if not case[0].infected], weights)
    return weights, max(0.5, threshold_for(benign, false_alarms)) if len(benign) else 0.5


def family_profiles(cases: Sequence[Case]) -> list[dict[str, Any]]:
    """How each named family checks in with its listed controllers."""
    beacons = [
        channels.filter(pl.col("check_ins") >= 0.5).select(*PROFILE, family=pl.lit(capture.family))
        for capture, channels in cases
        if capture.infected and capture.peers and channels.height and not capture.family.lower().startswith("un")
    ]
    if not beacons:
        return []
    profiles = (
        pl.concat(beacons).group_by("family", "port", "protocol").agg(pl.all().median().cast(pl.Float64).round(1))
    )
    return profiles.sort("family", "port").to_dicts()
