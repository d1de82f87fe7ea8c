"""`--metrics` serves the counts of a watch while it runs."""

import os
import re
import socket
import struct
import threading
import time
from contextlib import closing

import httpx
import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families

import threatsift
from tests.support import ROOT
from tests.synthetic import scenarios as make
from tests.synthetic.captures import PCAP_HEADER, START_S, pcap_records
from threatsift import UsageError
from threatsift.engine.watch.metrics import Metrics
from threatsift.engine.watch.run import Watch
from threatsift.inputs.counts import ReadCounts
from threatsift.inputs.flow_export.batches import ExportFlows
from threatsift.inputs.live.pipes import open_pipe
from threatsift.inputs.open_source import OpenSource
from threatsift.inputs.sources import Source
from threatsift.output.hooks.delivery import Hooks
from threatsift.records.findings import InputReport
from threatsift.records.settings import Settings
from threatsift.traffic.flow_export.layouts import DATAGRAM


def scraped(metrics):
    text = httpx.get(f"http://127.0.0.1:{metrics.server.server_port}/metrics", trust_env=False).text
    samples = (sample for family in text_string_to_metric_families(text) for sample in family.samples)
    return {" ".join([each.name.removeprefix("threatsift_"), *each.labels.values()]): each.value for each in samples}


def test_a_flood_shows_while_it_is_open(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    hooks, settings = Hooks("false"), Settings(detectors=("ddos",))
    with closing(Metrics("0", hooks.couriers)) as metrics:
        assert metrics.server.server_address[0] == "127.0.0.1"
        for name in ("records_total", "alerts_total ddos", "dropped_all_total", "traffic_bytes_total inbound"):
            assert scraped(metrics)[name] == 0
        opened = OpenSource(Source(str(tmp_path / "pipe")), settings, opener=open_pipe)
        records = Watch(opened, settings, threading.Event(), metrics=metrics, hooks=hooks).run()
        (thread := threading.Thread(target=list, args=(records,), daemon=True)).start()
        wanted = {"records_total": 9000, "open_alerts": 1, "alerts_total ddos": 1, "hook_failures_total on-alert": 1}
        with (tmp_path / "pipe").open("wb") as pipe:
            pipe.write(PCAP_HEADER + pcap_records(make.flood()))
            pipe.flush()
            deadline = time.monotonic() + 120
            while not wanted.items() <= (seen := scraped(metrics)).items():
                assert time.monotonic() < deadline, seen
                time.sleep(0.2)
        assert (seen["open_floods"], seen["traffic_packets_total external"]) == (1, 9000)
        (peak,) = (value for name, value in seen.items() if name.startswith("flood_peak_packets_per_second"))
        assert peak == pytest.approx(3000, rel=0.35)
        assert seen["lag_seconds"] == pytest.approx(time.time() - START_S, abs=20)
        thread.join()
        wanted |= {"open_alerts": 0, "hook_failures_total on-alert": 2}
        assert wanted.items() <= scraped(metrics).items()


def test_skipped_and_dropped_are_counted_by_cause():
    report = InputReport(source="-", format=None, status="ok", records=9, skipped={'no "IP"': 2}, dropped={"flows": 3})
    with closing(Metrics("0")) as metrics:
        metrics.note_turn(lambda: report, 0)
        seen = scraped(metrics)
    assert (seen['skipped_records_total no "IP"'], seen["dropped_total flows"]) == (2, 3)
    assert "lag_seconds" not in seen


def test_each_exporter_has_its_health_and_its_samples_are_scaled_up():
    def datagram(sequence):
        header = struct.pack(">HHIIIIHH", 5, 1, 0, START_S, 0, sequence, 0, 100)
        return header + struct.pack(">4s4s8xII8xHH2xB9x", bytes([9] * 4), bytes([10] * 4), 2, 120, 1, 2, 17)

    counts, now_us = ReadCounts(), time.time_ns() // 1000
    datagrams = np.array([(now_us, 0, 0xFFFF0A000001, at, at + 72, 0) for at in (0, 72, 144)], DATAGRAM)
    batch = ExportFlows(counts).update(b"".join(map(datagram, (0, 1, 7))), datagrams)
    with closing(Metrics("0")) as metrics:
        metrics.follow(counts, list)
        metrics.traffic.count(batch, Settings())
        seen = scraped(metrics)
    health = [seen[f"exporter_{name} 10.0.0.1"] for name in ("datagrams_total", "flows_total", "missing", "sampling")]
    assert health == [3, 3, 5, 100]
    assert 0 <= seen["exporter_silent_seconds 10.0.0.1"] < 600
    assert (seen["traffic_packets_total inbound"], seen["traffic_bytes_total inbound"]) == (600, 36_000)


def test_the_dashboard_asks_only_for_metrics_that_are_served():
    asked = set(re.findall(r"threatsift_\w+", (ROOT / "docs/floods/grafana-dashboard.json").read_text()))
    with closing(Metrics("0")) as metrics:
        metrics.note_turn(None, 1)
        served = {family.name + ("_total" if family.type == "counter" else "") for family in metrics.collect()}
    assert len(asked) > 10 and asked <= served


def test_a_port_in_use_or_a_bad_address_is_named():
    with closing(Metrics("0")) as metrics, pytest.raises(UsageError, match="in use"):
        Metrics(str(metrics.server.server_port))
    with pytest.raises(UsageError, match="--metrics takes"):
        Metrics("70000")


def test_a_watch_that_ends_frees_its_port(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    (tmp_path / "conn.log").touch()
    for _ in range(2):
        with pytest.raises(UsageError, match="watch reads traffic, which patch cannot judge"):
            list(threatsift.watch(follow=tmp_path / "conn.log", metrics=port, detectors=["patch"]))
