"""What `c2` finds, and what it leaves alone."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import threatsift
from tests.support import batches_of, findings_among, read_flows, rows_of, run, watch_records
from tests.synthetic.beacons import CONTROLLER, HOST, beacon, write_log
from tests.synthetic.captures import START_S
from threatsift.detectors.c2.evidence.tables import TABLES
from threatsift.detectors.c2.signs import SIGNS
from threatsift.engine.driver import Driver
from threatsift.inputs import streams
from threatsift.learning.data.labelled_captures import find_captures
from threatsift.learning.data.labelled_tables import Labelling
from threatsift.learning.recipes.c2 import folds
from threatsift.learning.recipes.c2.cases import load_cases
from threatsift.learning.recipes.c2.recipe import FALSE_ALARMS
from threatsift.models.folder import load_model
from threatsift.records.batches import FlowBatch
from threatsift.records.needs import Offer
from threatsift.records.settings import Settings


def alerts(*inputs, **options):
    return list(threatsift.scan(*inputs, detectors=["c2"], **options))


@pytest.mark.parametrize(
    ("name", "peer"),
    [
        ("malware/hancitor_2020-04-15.pcap.gz", "77.120.123.206:80"),
        ("formats/pairs/hancitor_2020-04-15.conn.log.gz", "77.120.123.206:80"),
        ("malware/hancitor_2021-06-01_excerpt.csv.gz", "90.156.143.87:80"),
        ("malware/hancitor_2021-09-02_excerpt.csv.gz", "185.230.91.127:80"),
    ],
)
def test_hancitors_check_in_is_the_top_finding(captures, name, peer):
    top = alerts(captures / name)[0]
    assert top.peer == peer and top.title.startswith("Regular check-ins")
    assert "the same size each time" in top.reasons[0]


@pytest.mark.slow
def test_retraining_on_a_sample_holds_on_the_rest(data):
    """The whole data set takes minutes, so this takes its smallest captures of each class."""
    found = find_captures([str(data / "traffic")], Labelling(), print)
    found = sorted(found, key=lambda each: Path(each.path).stat().st_size)
    sample = [capture for label in (True, False) for capture in [each for each in found if each.infected == label][:24]]
    judged = folds.cross_validate(load_cases(sample, Labelling()), FALSE_ALARMS)
    alerted = Counter(each.case.capture.infected for each in judged if each.score >= each.threshold)
    assert len(judged) == 48 and alerted[True] >= 14 and alerted[False] <= 2


def test_the_shipped_model_weighs_every_sign():
    assert load_model("c2").parameters["weights"].keys() == SIGNS.keys()


@pytest.mark.slow
def test_few_benign_files_raise_an_alert(captures):
    benign = [row for row in rows_of(captures / "labels.csv") if row["label"] == "benign"]
    # Without payloads, the devices that check in with their makers look like implants. They are six of these.
    assert len({finding.source for finding in alerts(captures / "benign")}) <= 0.08 * len(benign)


@pytest.mark.slow
@pytest.mark.parametrize(("host", "interval", "port"), [("64.225.56.201", 300, 443), ("10.9.9.9", 60, 8080)])
def test_a_jittered_beacon_is_found_in_the_largest_benign_log(captures, tmp_path, host, interval, port):
    log = captures / "benign/rita_cloud_server.conn.log.gz"
    start = read_flows(log)[0]["start"].median().timestamp()
    hidden = write_log(tmp_path / "beacon.json", beacon(40, interval, 0.3, start, host, port=port))
    assert [(each.subject, each.peer) for each in alerts(log, hidden, together=True)] == [
        (host, f"{CONTROLLER}:{port}")
    ]


@pytest.mark.parametrize(
    "rows",
    [
        beacon(100, jitter=0),
        beacon(100).sample(fraction=0.8, seed=1),
        beacon(60, jitter=0.1, servers=(CONTROLLER, "198.51.100.9", "198.18.3.4")).filter(pl.int_range(pl.len()) < 24),
        beacon(80, port=4444, conn_state="S0", orig_bytes=0, resp_bytes=0, resp_pkts=0),
        beacon(orig_pkts=10, resp_pkts=10),
        beacon(host="fd00::5", servers=("2001:db8::7",)),
    ],
    ids=["exact", "missed beats", "rotating", "unanswered", "round counts", "IPv6"],
)
def test_beacons_are_found(tmp_path, rows):
    found = alerts(write_log(tmp_path / "conn.json", rows))
    assert {finding.peer.rpartition(":")[0].strip("[]") for finding in found} == set(rows["id.resp_h"])


@pytest.mark.slow
@pytest.mark.parametrize(
    "parts",
    [
        [beacon(200, 64, 0, port=123, proto="udp")],
        [beacon(200, 30, 0, port=1900, proto="udp", servers=("239.255.255.250",))],
        [beacon(200, 60, 0, START_S + 0.25, port=993)],
        [beacon(200, 60, 0, servers=("10.1.2.1",))],
        [beacon(200, 900, 0, host=f"10.1.2.{number}") for number in range(10, 30)],
        [beacon(200, host="198.51.100.9", servers=(HOST,))],
        [beacon(20, ts=START_S + np.cumsum(np.random.default_rng(0).exponential(60, 20)))],
    ],
    ids=["NTP", "discovery", "mail", "local polling", "fleet updates", "from outside", "at random"],
)
def test_ordinary_repetition_is_left_alone(tmp_path, parts):
    assert not alerts(write_log(tmp_path / "conn.json", *parts))


@pytest.mark.parametrize("host", ["10.1.2.255", "198.51.100.9", "2001:db8:1::5"])
def test_any_client_is_judged(tmp_path, host):
    server = "2001:db8:2::7" if ":" in host else CONTROLLER
    found = alerts(write_log(tmp_path / "conn.json", beacon(host=host, servers=(server,))))
    assert [each.subject for each in found] == [host]


@pytest.mark.slow
@pytest.mark.parametrize("told_by", ["option", "log"])
@pytest.mark.parametrize(
    ("ours", "theirs", "network"),
    [("198.51.100.9", CONTROLLER, "198.51.100.0/24"), ("2001:db8:1::5", "2001:db8:2::7", "2001:db8:1::/48")],
)
def test_only_the_hosts_inside_are_judged_once_they_are_known(tmp_path, told_by, ours, theirs, network):
    parts = [beacon(host=ours, servers=(theirs,)), beacon(61, host=theirs, servers=(ours,))]
    assert {each.subject for each in alerts(write_log(tmp_path / "conn.json", *parts))} == {ours, theirs}
    if told_by == "log":
        flags = {"local_orig": pl.col("id.orig_h") == ours, "local_resp": pl.col("id.resp_h") == ours}
        parts = [part.with_columns(**flags) for part in parts]
    found = alerts(write_log(tmp_path / "conn.json", *parts), inside=[network] * (told_by == "option"))
    assert [each.subject for each in found] == [ours]


@pytest.mark.slow
@pytest.mark.parametrize("others", [0, 20, 200])
def test_four_infected_hosts_do_not_hide_their_controller(tmp_path, others):
    infected = [f"10.1.2.{number}" for number in range(4)]
    parts = [beacon(60 + number, host=host) for number, host in enumerate(infected)]
    parts += [beacon(1, host=f"10.1.3.{number}", servers=("198.51.100.20",)) for number in range(others)]
    found = alerts(write_log(tmp_path / "conn.json", *parts))
    assert sorted(each.subject for each in found) == infected
    assert min(each.score for each in found) > alerts(write_log(tmp_path / "one.json", parts[0]))[0].score


@pytest.mark.slow
@pytest.mark.parametrize("port", [22, 53, 587, 3389, 8883])
def test_a_services_port_does_not_excuse_another_protocol(tmp_path, port):
    parts = beacon(200, port=port, service=None), beacon(1, servers=("198.51.100.20",), service="ssl")
    assert [each.peer for each in alerts(write_log(tmp_path / "conn.json", *parts))] == [f"{CONTROLLER}:{port}"]


@pytest.mark.slow
@pytest.mark.parametrize("port", [22, 53, 587, 3389, 8883])
def test_a_services_port_does_not_excuse_a_jittered_beacon_in_a_log_without_services(tmp_path, port):
    rows = beacon(60, jitter=0.2, port=port).drop("service", strict=False)
    assert [each.peer for each in alerts(write_log(tmp_path / "conn.json", rows))] == [f"{CONTROLLER}:{port}"]


@pytest.mark.slow
def test_a_full_table_lets_a_new_channel_show_its_rhythm_in_a_watch(tmp_path, monkeypatch):
    monkeypatch.setitem(TABLES, "connections", replace(TABLES["connections"], cap=400))
    monkeypatch.setattr(streams, "CHUNK_BYTES", 20_000)
    crowd = beacon(900, 0.1, host="10.1.9.9", servers=[f"198.18.{n // 250}.{n % 250}" for n in range(300)])
    passing = beacon(300, 5, host="10.1.9.8", servers=[f"198.19.{n // 250}.{n % 250}" for n in range(300)])
    log = write_log(tmp_path / "conn.json", crowd, passing, beacon(25, jitter=0.1, start=START_S + 100))
    *found, report = watch_records(log, detectors=("c2",))
    assert [(each.state, each.subject) for each in findings_among(found)] == [("open", HOST), ("closed", HOST)]
    assert report.status == "partial" and sum(report.dropped.values()) > 400


@pytest.mark.slow
def test_a_watch_finds_an_hourly_beacon_among_far_more_pairs_than_it_holds(tmp_path, monkeypatch):
    """Like 35 new pairs a second in the real table, these fill it in eight hours."""
    monkeypatch.setitem(TABLES, "connections", replace(TABLES["connections"], cap=2000))
    servers = [f"198.{18 + n % 2}.{n // 250}.{n % 250}" for n in range(4000)]
    passing, hourly = beacon(4000, 14.4, host="10.1.9.8", servers=servers), beacon(16, 3600, jitter=0.05)
    driver = Driver(Settings(), "live", is_live=True)
    driver.prepare([load_model("c2")], Offer("zeek", ("flows",)))
    flows, found = pl.concat(each.flows for each in batches_of(write_log(tmp_path / "conn.json", passing, hourly))), []
    for _, hour in flows.group_by(pl.col("start_us") // 3_600_000_000, maintain_order=True):
        found += [*driver.update(FlowBatch(hour)), *driver.advance(hour["start_us"].max())]
    assert {(each.subject, each.peer) for each in found} == {(HOST, f"{CONTROLLER}:443")}
    assert found[-1].details["connections"] == 16 and driver.get_remarks("live").lost


@pytest.mark.slow
def test_a_name_that_comes_late_opens_no_second_alert(tmp_path, monkeypatch):
    monkeypatch.setattr(streams, "CHUNK_BYTES", 2000)
    rows = beacon(60, jitter=0.05).with_columns(_path=pl.lit("conn"))
    hello = rows[45].with_columns(
        _path=pl.lit("ssl"), server_name=pl.lit("rare-name.example"), version=pl.lit("TLSv13")
    )
    hello = hello.select("_path", "ts", r"^id\..*$", "server_name", "version")
    (log := tmp_path / "logs.json").write_text("".join(map(pl.DataFrame.write_ndjson, (rows[:45], hello, rows[45:]))))
    opened, closed = findings_among(watch_records(log, detectors=("c2",)))
    assert (opened.peer_names, closed.peer_names, closed.id) == ((), ("rare-name.example",), opened.id)


@pytest.mark.slow
def test_a_folder_of_hourly_logs_gives_the_finding_of_one_file(tmp_path):
    rows = beacon(48, 1790)
    (tmp_path / "hours").mkdir()
    for (hour,), part in rows.group_by(pl.col("ts") // 3600):
        write_log(tmp_path / "hours" / f"{hour:.0f}.json", part)
    whole, joined = (
        [each.to_record() | {"source": ""} for each in found]
        for found in (alerts(write_log(tmp_path / "day.json", rows)), alerts(tmp_path / "hours"))
    )
    assert len(whole) == 1 and joined == whole


def test_a_peer_is_named_from_payloads(captures):
    found = alerts(captures / "formats/pairs/wikipedia.pcap.gz", include_all=True)
    assert {each.peer: each.peer_names for each in found}["208.80.152.3:80"] == ("upload.wikimedia.org",)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["signs", "gwo"])
def test_a_trained_model_scans(captures, tmp_path, kind):
    for label, names in {
        "benign": ["app_netflix.pcap.gz", "app_teams.pcap.gz", "iot_D-LinkCam.pcap.gz"],
        "malware": ["quasarrat.pcap.gz", "hancitor_2020-04-15.pcap.gz"],
    }.items():
        (tmp_path / "data" / label).mkdir(parents=True)
        for name in names:
            (tmp_path / "data" / label / name).symlink_to(captures / label / name)
    assert run("train", "c2", tmp_path / "data", "--kind", kind, "-o", tmp_path / "model").returncode == 0
    found = threatsift.scan(captures / "malware/quasarrat.pcap.gz", models=[tmp_path / "model"], include_all=True)
    assert "192.168.100.7" in {finding.subject for finding in found if finding.reasons}
    assert "false alarms" in run("evaluate", tmp_path / "model", tmp_path / "data").stdout


def test_a_slow_steady_beacon_is_found_in_a_log_without_names(tmp_path):
    assert len(alerts(write_log(tmp_path / "conn.json", beacon(48, 600, jitter=0.005)))) == 1
