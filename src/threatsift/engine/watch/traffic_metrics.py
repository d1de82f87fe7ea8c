"""The metrics of the traffic that a watch sees, of the floods that are open, and of its exporters."""

import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

import numpy as np
import polars as pl
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from threatsift.inputs.counts import ReadCounts
from threatsift.records.batches import Batch, FlowBatch, PacketBatch
from threatsift.records.findings import Finding
from threatsift.records.settings import Settings
from threatsift.tables.records import or_zero
from threatsift.traffic.addresses import PRIVATE, are_within, make_address
from threatsift.traffic.flows.roles import add_sides

# By whether the source is ours, times two, plus whether the destination is.
_DIRECTIONS = ("external", "inbound", "outbound", "internal")
# Each label value is a series in Prometheus, and a sender can forge any number of addresses.
_MOST_SERIES = 1000
_FLOOD_RATES = {
    "peak_packets_per_s": "The highest packet rate of an open flood.",
    "peak_bits_per_s": "The highest bit rate of an open flood.",
    "peak_requests_per_s": "The highest request rate of an open flood.",
    "sources": "The senders of an open flood.",
}


class TrafficMeter:
    """Sums the packets and bytes of the batches by direction, and the flows by exporter. Samples are scaled up."""

    def __init__(self) -> None:
        self._packets, self._bytes = np.zeros((2, len(_DIRECTIONS)))
        self._flows: Counter[str] = Counter()
        self._sampling: dict[str, int] = {}

    def count(self, batch: Batch, settings: Settings) -> None:
        """Add a batch as it was read, before any flow is left out as another exporter's repeat."""
        given = settings.sampling or 1
        if isinstance(batch, PacketBatch):
            packets, ours = batch.packets, (*PRIVATE, *settings.inside)
            src, dst = (are_within(packets[f"{side}_high"], packets[f"{side}_low"], *ours) for side in ("src", "dst"))
            self._packets += np.bincount(2 * src + dst, minlength=4) * given
            self._bytes += np.bincount(2 * src + dst, packets["ip_bytes"], 4) * given
        elif isinstance(batch, FlowBatch):
            self._count_flows(add_sides(batch.flows, settings.inside), given)

    def _count_flows(self, flows: pl.DataFrame, given: int) -> None:
        stated = or_zero(flows["sampling"]) if "sampling" in flows else np.zeros(flows.height)
        rates = np.where(stated > 1, stated, given).astype(float)
        src, dst = flows["src_is_local"].to_numpy(), flows["dst_is_local"].to_numpy()
        for side, directions in (("fwd", 2 * src + dst), ("bwd", 2 * dst + src)):
            self._packets += np.bincount(directions, or_zero(flows[f"{side}_packets"]) * rates, 4)
            self._bytes += np.bincount(directions, or_zero(flows[f"{side}_ip_bytes"]) * rates, 4)
        if "exporter" in flows:
            rows = pl.DataFrame({"exporter": flows["exporter"].cast(pl.String), "rate": rates}).drop_nulls()
            for name, count, rate in rows.group_by("exporter").agg(pl.len(), pl.max("rate")).iter_rows():
                if name in self._flows or len(self._flows) < _MOST_SERIES:
                    self._flows[name] += count
                    self._sampling[name] = rate

    def collect(self, counts: ReadCounts | None) -> Iterator[Metric]:
        """Yield the metrics of the traffic and of the exporters. An exporter's counters exist once it is heard."""
        for name, meaning, totals in (("packets", "Packets", self._packets), ("bytes", "IP bytes", self._bytes)):
            family = CounterMetricFamily(f"threatsift_traffic_{name}", f"{meaning} seen.", labels=["direction"])
            yield _fill(family, zip(_DIRECTIONS, totals.tolist(), strict=True))
        heard = islice(counts.exporters.items(), _MOST_SERIES) if counts else ()
        health = {str(make_address(*halves)): each for halves, each in heard}
        flows = dict.fromkeys(health, 0) | dict(self._flows)
        now_s = time.time()
        counters = {
            ("flows", "Flow records read."): flows,
            ("datagrams", "Datagrams received."): {name: each.datagrams for name, each in health.items()},
        }
        gauges: dict[tuple[str, str], dict[str, float]] = {
            ("sampling", "One packet in this many is sampled."): dict(self._sampling),
            ("missing", "Records or datagrams that never came."): {name: each.missing for name, each in health.items()},
            ("waiting_sets", "Data sets that lack a template."): {n: each.waiting_sets for n, each in health.items()},
            ("silent_seconds", "Time since it sent."): {n: now_s - each.heard_us / 1e6 for n, each in health.items()},
        }
        for kind, table in ((CounterMetricFamily, counters), (GaugeMetricFamily, gauges)):
            for (name, meaning), values in table.items():
                yield _fill(kind(f"threatsift_exporter_{name}", meaning, labels=["exporter"]), values.items())


def collect_floods(alerts: Sequence[Finding]) -> Iterator[Metric]:
    """Yield the metrics of the floods among these open alerts."""
    floods = [each for each in alerts if each.kind in ("flood", "flooding") and "sources" in each.details]
    yield GaugeMetricFamily("threatsift_open_floods", "Floods that are open.", len(floods))
    for name, meaning in _FLOOD_RATES.items():
        metric = f"threatsift_flood_{name.replace('_per_s', '_per_second')}"
        family = GaugeMetricFamily(metric, meaning, labels=["id", "victim", "vector"])
        for flood in floods[:_MOST_SERIES]:
            if name in flood.details:
                family.add_metric([flood.id, flood.subject, flood.details["vectors"][0]], flood.details[name])
        yield family


def _fill(family: CounterMetricFamily | GaugeMetricFamily, values: Iterable[tuple[str, float]]) -> Metric:
    for label, value in values:
        family.add_metric([label], value)
    return family
