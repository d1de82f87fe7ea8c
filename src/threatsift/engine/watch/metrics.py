"""`--metrics`: the counts of a running watch, for Prometheus."""

import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from prometheus_client import CollectorRegistry, ProcessCollector, start_http_server
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from threatsift._util.listening import host_and_port
from threatsift.errors import UsageError
from threatsift.output.hooks.delivery import Courier
from threatsift.records.blocks import FindingBlock, Record
from threatsift.records.cases import Case
from threatsift.records.findings import Finding, InputReport

_REFRESH_S = 0.5


class Metrics(Collector):
    """The watch leaves its counts here, so a scrape neither waits for the detectors nor touches them."""

    def __init__(self, address: str, couriers: Sequence[Courier] = ()) -> None:
        self._couriers = couriers
        self._report = InputReport(source="", format=None, status="ok")
        self._traffic_us, self._turned_at, self._reported_at = 0, time.monotonic(), -_REFRESH_S
        self._alerts: Counter[str] = Counter()
        self._open: set[str] = set()
        registry = CollectorRegistry()
        registry.register(self)
        ProcessCollector(registry=registry)
        host, port = host_and_port(address, "--metrics")
        try:
            self.server, _ = start_http_server(port, host, registry)
        except (OSError, UnicodeError) as error:
            raise UsageError(f"--metrics cannot listen on {address}: {getattr(error, 'strerror', error)}") from None

    def close(self) -> None:
        self.server.shutdown()
        self.server.server_close()

    def restore(self, opened: Iterable[Finding]) -> None:
        self._open |= {finding.id for finding in opened if finding.alert}

    def note_turn(self, report: Callable[[], InputReport] | None, traffic_us: int) -> None:
        self._traffic_us, self._turned_at = traffic_us, time.monotonic()
        if report and self._turned_at >= self._reported_at + _REFRESH_S:
            self._report, self._reported_at = report(), self._turned_at

    def count_alerts(self, records: Iterable[Record | Case]) -> Iterator[Record | Case]:
        """Pass on the records, and count the alerts among them."""
        for record in records:
            if isinstance(record, FindingBlock):
                self._alerts[record.detector] += int(record.alerts.sum())
            elif isinstance(record, Finding):
                self._alerts[record.detector] += record.alert and not record.was_open
                (self._open.add if record.alert and record.state == "open" else self._open.discard)(record.id)
            yield record

    def collect(self) -> Iterator[Metric]:
        report, alerts = self._report, dict(self._alerts)
        yield CounterMetricFamily("threatsift_records", "Records read.", report.records)
        yield _build_counter("skipped_records", "Records that could not be judged.", "reason", report.skipped)
        yield _build_counter("dropped", "What full tables let go.", "what", report.dropped)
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
