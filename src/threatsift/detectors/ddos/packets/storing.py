"""Incidents as JSON values and a table, for saved state."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import polars as pl

from threatsift.detectors.ddos.mitigation.sample_rows import ATTACK_ROW, USUAL_ROW
from threatsift.detectors.ddos.packets.incidents import Incident, Target

_SAMPLE_ROWS = {"attack": ATTACK_ROW, "usual": USUAL_ROW}
_STORED_APART = ("source_sample", "counts", "reported", *_SAMPLE_ROWS)


def store_incidents(incidents: Sequence[Incident]) -> tuple[list[dict[str, Any]], pl.DataFrame]:
    """Turn incidents into JSON values and a table.

    Mappings become lists of pairs, since JSON's keys can only be text.
    """
    values = list(map(_store_incident, incidents))
    samples = pl.Series("sample", [pl.Series(each.source_sample) for each in incidents], pl.List(pl.UInt64))
    return values, samples.to_frame()


def _store_incident(incident: Incident) -> dict[str, Any]:
    tallies = {name: list(counter.items()) for name, counter in incident.counts.items()}
    # A sample's row is stored as a pair too: of its last number, and of all that comes before that.
    for name, rows in (("attack", incident.attack), ("usual", incident.usual)):
        if rows is not None:
            tallies[name] = [(row[:-1], row[-1]) for row in rows.tolist()]
    return {
        **{name: value for name, value in vars(incident).items() if name not in _STORED_APART},
        "per_second": list(incident.per_second.items()),
        "vector_strengths": list(incident.vector_strengths.items()),
        "tallies": tallies,
    }


def restore_incidents(values: Sequence[dict[str, Any]], samples: pl.DataFrame) -> Iterator[Incident]:
    """Read what `store_incidents` gave."""
    for stored, sample in zip(values, samples["sample"], strict=True):
        tallies = dict(stored["tallies"])
        rows: dict[str, Any] = {
            name: np.array([(*key, last) for key, last in tallies.pop(name)], _SAMPLE_ROWS[name])
            for name in _SAMPLE_ROWS.keys() & tallies
        }
        counts = {name: Counter({tuple(key): n for key, n in pairs}) for name, pairs in tallies.items()}
        restored: dict[str, Any] = {
            "target": Target(*stored["target"]),
            "identity": stored["identity"] and tuple(stored["identity"]),
            "per_second": {second: tuple(rates) for second, rates in stored["per_second"]},
            "vector_strengths": dict(stored["vector_strengths"]),
            "counts": defaultdict(Counter, counts),
        }
        plain = {name: value for name, value in stored.items() if name != "tallies"}
        yield Incident(source_sample=sample.to_numpy(), **plain | restored | rows)
