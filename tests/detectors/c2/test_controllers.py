"""What `c2` finds, and what it leaves alone."""

import numpy as np
import polars as pl
import pytest

import threatsift
from tests.support import batches_of, read_flows, rows_of, run
from tests.synthetic.beacons import CONTROLLER, HOST, beacon, write_log
from tests.synthetic.captures import START_S
from threatsift.detectors.c2.channel_table import ChannelTable
from threatsift.detectors.c2.connections import connections
from threatsift.detectors.interface import Context
from threatsift.detectors.registry import create_detector
from threatsift.learning.recipes.c2.bundled import c2
from threatsift.models.folder import load_model
from threatsift.records.batches import FlowBatch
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
    assert top.peer == peer and "resembles Hancitor" in top.title
    assert "the same size each time" in top.reasons[0]


def test_networks_left_out_and_the_shipped_weights(data):
    model = c2(data, print)[0]
    measured = model.results[0]["metrics"]
    assert measured["recall"] >= 0.6 and measured["false_alarms"] <= 0.05
    assert model.parameters["weights"] == pytest.approx(load_model("c2").parameters["weights"], abs=0.05)


def test_few_benign_files_raise_an_alert(captures):
    benign = [row for row in rows_of(captures / "labels.csv") if row["label"] == "benign"]
    assert len({finding.source for finding in alerts(captures / "benign")}) <= 0.05 * len(benign)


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
        beacon(host="fd00::5", servers=("2001:db8::7",)),
    ],
    ids=["exact", "missed beats", "rotating", "unanswered", "IPv6"],
)
def test_beacons_are_found(tmp_path, rows):
    found = alerts(write_log(tmp_path / "conn.json", rows))
    assert {finding.peer.rpartition(":")[0].strip("[]") for finding in found} == set(rows["id.resp_h"])


@pytest.mark.parametrize(
    "parts",
    [
        [beacon(200, 64, 0, port=123, proto="udp")],
        [beacon(200, 30, 0, port=1900, proto="udp", servers=("239.255.255.250",))],
        [beacon(200, 60, 0, port=993)],
        [beacon(200, 60, 0, servers=("10.1.2.1",))],
        [beacon(200, 900, 0, host=f"10.1.2.{number}") for number in range(10, 30)],
        [beacon(200, host="198.51.100.9", servers=(HOST,))],
        [beacon(20, ts=START_S + np.cumsum(np.random.default_rng(0).exponential(60, 20)))],
    ],
    ids=["NTP", "discovery", "mail", "local polling", "fleet updates", "from outside", "at random"],
)
def test_ordinary_repetition_is_left_alone(tmp_path, parts):
    assert not alerts(write_log(tmp_path / "conn.json", *parts))


def test_hourly_files_together_give_the_finding_of_one_file(tmp_path):
    rows = beacon(48, 1790)
    (tmp_path / "hours").mkdir()
    for (hour,), part in rows.group_by(pl.col("ts") // 3600):
        write_log(tmp_path / "hours" / f"{hour:.0f}.json", part)
    whole, joined = (
        [each.to_record() | {"source": ""} for each in found]
        for found in (alerts(write_log(tmp_path / "day.json", rows)), alerts(tmp_path / "hours", together=True))
    )
    assert len(whole) == 1 and joined == whole
    assert not alerts(tmp_path / "hours")


def test_any_split_merges_to_the_same_findings(captures):
    flows = pl.concat(batch.flows for batch in batches_of(captures / "malware/trickbot_2018-11.conn.log.gz"))
    whole, *parts = (create_detector(load_model("c2"), Context(settings=Settings(include_all=True))) for _ in range(4))
    whole.update(FlowBatch(flows))
    for number, part in enumerate(parts):
        part.update(FlowBatch(flows.sample(fraction=1, shuffle=True, seed=0).gather_every(3, number)))
    for part in parts[:2]:
        parts[2].merge(part.snapshot())
    assert list(parts[2].finish()) == list(whole.finish())


def test_a_full_table_keeps_the_active_channels(tmp_path):
    noise = beacon(3000, 1, servers=[f"198.18.{number // 250}.{number % 250}" for number in range(3000)])
    table = ChannelTable(max_channels=100, max_connections=1000)
    for batch in batches_of(write_log(tmp_path / "conn.json", beacon(500, 5), noise)):
        table.add(connections(batch.flows))
    totals, latest = table.settled()
    assert (totals.height, totals["count"].max()) == (100, 500) and latest.height <= 1000 and table.dropped


def test_saved_channels_are_found_again_under_another_hash(tmp_path):
    first, second = (connections(batches_of(write_log(tmp_path / "conn.json", beacon()))[0].flows) for _ in range(2))
    saved, table = ChannelTable(), ChannelTable()
    saved.add(first.with_columns(pl.col("channel") // 2))
    table.merge(*saved.settled())
    table.add(second)
    assert [frame.height for frame in table.settled()] == [1, 120]


def test_a_peer_is_named_from_payloads(captures):
    found = alerts(captures / "formats/pairs/wikipedia.pcap.gz", include_all=True)
    assert {each.peer: each.peer_names for each in found}["208.80.152.3:80"] == ("upload.wikimedia.org",)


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


def test_many_busy_channels_stay_within_the_connection_limit(tmp_path):
    table, rows = (
        ChannelTable(max_connections=400),
        beacon(2000, servers=[f"198.18.0.{number}" for number in range(100)]),
    )
    table.add(connections(batches_of(write_log(tmp_path / "conn.json", rows))[0].flows))
    assert table.settled()[1].height == 400
