"""Incidents as JSON values and a table, for saved state."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import polars as pl

from threatsift.detectors.ddos.packets.incidents import Incident, Target


def store_incidents(incidents: Sequence[Incident]) -> tuple[list[dict[str, Any]], pl.DataFrame]:
    """Turn incidents into JSON values and a table.

    Mappings become lists of pairs, since JSON's keys can only be text.
    """
    values = [
        {
            **{
                name: value for name, value in vars(each).items() if name not in ("source_sample", "counts", "reported")
            },
            "per_second": list(each.per_second.items()),
            "vector_strengths": list(each.vector_strengths.items()),
            "tallies": {name: list(counter.items()) for name, counter in each.counts.items()},
        }
        for each in incidents
    ]
    samples = pl.Series("sample", [pl.Series(each.source_sample) for each in incidents], pl.List(pl.UInt64))
    return values, samples.to_frame()


def restore_incidents(values: Sequence[dict[str, Any]], samples: pl.DataFrame) -> Iterator[Incident]:
    """Read what `store_incidents` gave."""
    for stored, sample in zip(values, samples["sample"], strict=True):
        counts = {name: Counter({tuple(key): n for key, n in pairs}) for name, pairs in stored["tallies"].items()}
        restored: dict[str, Any] = {
            "target": Target(*stored["target"]),
            "identity": stored["identity"] and tuple(stored["identity"]),
            "per_second": {second: tuple(rates) for second, rates in stored["per_second"]},
            "vector_strengths": dict(stored["vector_strengths"]),
            "counts": defaultdict(Counter, counts),
        }
        plain = {name: value for name, value in stored.items() if name != "tallies"}
        yield Incident(source_sample=sample.to_numpy(), **plain | restored)
