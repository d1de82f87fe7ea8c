"""The `--state` folders and configuration files of commit de78746 open whole."""

import gzip
import json
import shutil
from pathlib import Path
from threading import Event

import pytest
from typer.main import get_group

import threatsift
from tests.support import ROOT
from tests.synthetic.beacons import beacon
from tests.synthetic.captures import START_S
from threatsift.cli import app
from threatsift.cli.config import read_config

RELEASED = ROOT / "tests/fixtures/released-de78746"
LISTS = {"intel": RELEASED / "indicators.txt", "allow": RELEASED / "allow.txt"}


def reported(name):
    records = map(json.loads, (RELEASED / f"records/{name}.jsonl").read_text().splitlines())
    return [(each["id"], each["subject"], each["state"]) for each in records if each["type"] == "finding"]


def told(findings):
    return sorted((each.id, each.subject, each.state) for each in findings)


def left_open(*names):
    latest = {id: (subject, state) for name in names for id, subject, state in reported(name)}
    return sorted((id, subject, "closed") for id, (subject, state) in latest.items() if state == "open")


class Site:
    """A copy of a released state, and of the logs that it followed."""

    def __init__(self, folder, state, logs):
        self.state, self.logs = shutil.copytree(RELEASED / state, folder / "state"), folder / "logs"
        self.logs.mkdir()
        for log in (RELEASED / "logs" / logs).iterdir():
            (self.logs / log.stem).write_bytes(gzip.decompress(log.read_bytes()))

    def watch(self, **options):
        reports, stop = [], Event()
        stop.set()
        options = {"follow": self.logs, "state": self.state, "stop": stop, **LISTS, **options}
        found = list(threatsift.watch(on_input=reports.append, **options))
        assert reports[0].status == "ok"
        self.records = reports[0].records
        return found

    def wait_a_week(self):
        with (self.logs / "conn.log").open("ab") as log:
            beacon(1, start=START_S + 7 * 86_400, host="10.9.9.9", servers=("10.9.9.8",)).write_ndjson(log)


@pytest.fixture(autouse=True)
def patience(monkeypatch):
    monkeypatch.setattr("threatsift.inputs.live.following._GRACE_S", 300)


def test_nothing_is_read_or_reported_again_and_what_was_open_closes_under_its_id(tmp_path):
    site = Site(tmp_path, "stopped", "stopped")
    assert (site.watch(), site.records) == ([], 0)
    site.wait_a_week()
    closed = site.watch()
    assert told(closed) == left_open("stopped")
    assert {each.detector for each in closed} == {"ddos", "c2", "dns", "probe", "intel"}


def test_evidence_that_had_not_alerted_still_counts(tmp_path):
    site = Site(tmp_path, "stopped", "later")
    assert (told(site.watch()), site.records) == (sorted(reported("later")), 37)


def test_an_allowed_alert_comes_out_once_its_entry_is_gone(tmp_path):
    (found,) = Site(tmp_path, "stopped", "stopped").watch(allow=None)
    assert (found.subject, found.state) == ("10.1.0.6", "open")


def test_what_the_journal_holds_is_not_reported_again(tmp_path):
    site = Site(tmp_path, "killed", "later")
    *written, interrupted = reported("killed")
    found = site.watch()
    assert told(found) == sorted(set(reported("later")) - set(written))
    assert [each.id for each in found if each.details.get("repeat")] == [interrupted[0]]
    site.wait_a_week()
    assert told(site.watch()) == left_open("stopped", "later")


def test_a_flood_from_packets_closes_under_its_id(tmp_path):
    site = Site(tmp_path, "packets", "stopped")
    for log in site.logs.iterdir():
        log.unlink()
    site.wait_a_week()
    assert told(site.watch()) == left_open("packets") != []


def test_a_configuration_means_the_same():
    reports = []
    found = threatsift.scan(
        RELEASED / "logs/stopped/conn.log.gz", config=RELEASED / "site.toml", cases=False, on_input=reports.append
    )
    assert set(reported("site")) <= set(told(found)) and reports[0].suppressed == {"203.0.113.50": 1}
    watch = read_config(RELEASED / "site.toml", get_group(app), "watch", {})
    assert Path(watch.pop("state")) == RELEASED / "stopped"
    assert set(watch) == {
        "inside", "timezone", "date_order", "allow", "intel", "format", "listen", "exporter", "model",
        "on_alert", "webhook", "metrics",
    }  # fmt: skip
    shared = read_config(RELEASED / "shared-keys.toml", get_group(app), "watch", {})
    assert set(shared) == {"state", "follow", "on_alert"}
