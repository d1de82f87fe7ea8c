"""`--metrics` serves the counts of a watch while it runs."""

import os
import threading
import time
from contextlib import closing

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.synthetic import scenarios as make
from tests.synthetic.captures import PCAP_HEADER, START_S, pcap_records
from threatsift import UsageError
from threatsift.engine.watch.metrics import Metrics
from threatsift.engine.watch.run import Watch
from threatsift.inputs.live.pipes import open_pipe
from threatsift.inputs.open_source import OpenSource
from threatsift.inputs.sources import Source
from threatsift.output.hooks.delivery import Hooks
from threatsift.records.findings import InputReport
from threatsift.records.settings import Settings


def scraped(metrics):
    text = httpx.get(f"http://127.0.0.1:{metrics.server.server_port}/metrics", trust_env=False).text
    samples = (sample for family in text_string_to_metric_families(text) for sample in family.samples)
    return {" ".join([each.name.removeprefix("threatsift_"), *each.labels.values()]): each.value for each in samples}


def test_a_flood_shows_while_it_is_open(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    hooks, settings = Hooks("false"), Settings(detectors=("ddos",))
    with closing(Metrics("0", hooks.couriers)) as metrics:
        assert metrics.server.server_address[0] == "127.0.0.1"
        assert scraped(metrics)["records_total"] == 0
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


def test_a_port_in_use_or_a_bad_address_is_named():
    with closing(Metrics("0")) as metrics, pytest.raises(UsageError, match="in use"):
        Metrics(str(metrics.server.server_port))
    with pytest.raises(UsageError, match="--metrics takes"):
        Metrics("70000")
