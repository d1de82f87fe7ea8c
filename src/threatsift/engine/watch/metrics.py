"""`--metrics`: the counts of a running watch, for Prometheus."""

import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from prometheus_client import CollectorRegistry, ProcessCollector, start_http_server
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from threatsift._util.listening import parse_listen_address
from threatsift.detectors.registry import load_specs
from threatsift.engine.watch.traffic_metrics import TrafficMeter, collect_floods
from threatsift.errors import UsageError
from threatsift.inputs.counts import ReadCounts
from threatsift.output.hooks.courier import Courier
from threatsift.records.blocks import FindingBlock, Record
from threatsift.records.cases import Case
from threatsift.records.findings import Finding, InputReport

_REFRESH_S, _RELIST_S = 0.5, 5


class Metrics(Collector):
    """The watch leaves its counts here, so a scrape neither waits for the detectors nor touches them."""

    def __init__(self, address: str, couriers: Sequence[Courier] = ()) -> None:
        self._couriers = couriers
        self._report = InputReport(source="", format=None, status="ok")
        self._traffic_us, self._turned_at, self._reported_at = 0, time.monotonic(), -_REFRESH_S
        self._listed_at = -float(_RELIST_S)
        # Prometheus misses the first rise of a series that appears only then, so each detector's starts at 0.
        self._alerts = Counter({name: 0 for name, spec in load_specs().items() if spec.runs_live})
        self._open: dict[str, Finding] = {}
        self._list_open: Callable[[], Iterable[Finding]] = list
        self._counts: ReadCounts | None = None
        self.traffic = TrafficMeter()
        registry = CollectorRegistry()
        registry.register(self)
        ProcessCollector(registry=registry)
        host, port = parse_listen_address(address, "--metrics")
        try:
            self.server, _ = start_http_server(port, host, registry)
        except (OSError, UnicodeError) as error:
            raise UsageError(f"--metrics cannot listen on {address}: {getattr(error, 'strerror', error)}") from None

    def close(self) -> None:
        self.server.shutdown()
        self.server.server_close()

    def follow(self, counts: ReadCounts, list_open: Callable[[], Iterable[Finding]]) -> None:
        """Take the counts of the watch's input, and the function that lists its open alerts as they are now."""
        self._counts, self._list_open = counts, list_open

    def note_turn(self, report: Callable[[], InputReport] | None, traffic_us: int) -> None:
        """Note that the watch is alive, and now and then take its counts."""
        self._traffic_us, self._turned_at = traffic_us, time.monotonic()
        if self._turned_at >= self._reported_at + _REFRESH_S:
            self._report, self._reported_at = report() if report else self._report, self._turned_at
        # An open flood grows without a new record. Reading all open alerts takes longer than the counts do.
        if self._turned_at >= self._listed_at + _RELIST_S:
            self._open = {finding.id: finding for finding in self._list_open() if finding.alert}
            self._listed_at = self._turned_at

    def count_alerts(self, records: Iterable[Record | Case]) -> Iterator[Record | Case]:
        """Pass on the records, and count the alerts among them."""
        for record in records:
            if isinstance(record, FindingBlock):
                self._alerts[record.detector] += int(record.alerts.sum())
            elif isinstance(record, Finding):
                self._alerts[record.detector] += record.alert and not record.was_open
                self._open.pop(record.id, None)
                if record.alert and record.state == "open":
                    self._open[record.id] = record
            yield record

    def collect(self) -> Iterator[Metric]:
        report, alerts = self._report, dict(self._alerts)
        yield CounterMetricFamily("threatsift_records", "Records read.", report.records)
        yield _build_counter("skipped_records", "Records that could not be judged.", "reason", report.skipped)
        yield _build_counter("dropped", "What full tables let go.", "what", report.dropped)
        # These two are the sums of those above, whose series cannot start at 0 because their causes are not known yet.
        yield CounterMetricFamily(
            "threatsift_skipped_all", "Skipped records of any cause.", sum(report.skipped.values())
        )
        yield CounterMetricFamily(
            "threatsift_dropped_all", "All that full tables let go.", sum(report.dropped.values())
        )
        yield from self.traffic.collect(self._counts)
        yield from collect_floods(list(self._open.values()))
        yield _build_counter("alerts", "Alerts reported.", "detector", alerts)
        yield GaugeMetricFamily("threatsift_open_alerts", "Alerts that are open.", len(self._open))
        waiting = GaugeMetricFamily("threatsift_hook_waiting", "Records that wait for a hook.", labels=["hook"])
        delivered, failed = {}, {}
        for courier in self._couriers:
            name = courier.hook.option
            delivered[name], failed[name] = courier.delivered, courier.failed
            waiting.add_metric([name], courier.count_waiting())
        yield _build_counter("hook_deliveries", "Records that a hook took.", "hook", delivered)
        yield _build_counter("hook_failures", "Records that a hook never took.", "hook", failed)
        yield waiting
        busy_s = time.monotonic() - self._turned_at
        yield GaugeMetricFamily("threatsift_busy_seconds", "Time since the watch last looked for input.", busy_s)
        if self._traffic_us:
            lag_s = time.time() - self._traffic_us / 1e6
            yield GaugeMetricFamily("threatsift_lag_seconds", "Age of the latest traffic that was judged.", lag_s)


def _build_counter(name: str, meaning: str, label: str, counts: Mapping[str, int]) -> Metric:
    family = CounterMetricFamily(f"threatsift_{name}", meaning, labels=[label])
    for value, count in counts.items():
        family.add_metric([value], count)
    return family
