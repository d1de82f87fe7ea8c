"""A model calibrated on half of some benign data keeps its rate on the other half."""

import numpy as np
import polars as pl
import pytest

import threatsift
from tests.support import ROOT, run
from tests.synthetic import scenarios
from tests.synthetic.beacons import beacon, write_log
from tests.synthetic.captures import write_pcap


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "table", "benign"),
    [
        ("intrusion-unsw", "flows/unsw_nb15/testing-set.parquet", {"label": 0}),
        ("ddos-table", "flows/cic_ddos2019/dhoogla/UDPLag-training.parquet", {"Label": "Benign"}),
        ("patch", "patches/advisory_multilang.parquet", {"label": 0}),
        ("page", "pages/phishintention_text.parquet", {"label": 0}),
    ],
)
def test_one_percent_carries_over(data, tmp_path, model, table, benign):
    rows = pl.read_parquet(data / table).filter(**benign).sample(fraction=1, shuffle=True, seed=0).head(6000)
    for half in (0, 1):
        rows.gather_every(2, half).write_parquet(tmp_path / f"{half}.parquet")
    assert run("calibrate", model, tmp_path / "0.parquet", "--false-alarms", "1%", "-o", tmp_path / "m").returncode == 0
    alerts = list(threatsift.scan(tmp_path / "1.parquet", models=[tmp_path / "m"]))
    assert 0.003 <= len(alerts) / (rows.height / 2) <= 0.02


@pytest.mark.slow
def test_controllers_are_calibrated_per_host_day(tmp_path):
    jitters = np.random.default_rng(0).uniform(0.05, 0.9, 400)
    hosts = [
        beacon(30, jitter=jitter, host=f"10.0.{number // 200}.{number % 200}", servers=(f"198.18.{number % 200}.9",))
        for number, jitter in enumerate(jitters)
    ]
    for half in (0, 1):
        write_log(tmp_path / f"{half}.json", *hosts[200 * half : 200 * half + 200])
    result = run("calibrate", "c2", tmp_path / "0.json", "--false-alarms", "0.4", "-o", tmp_path / "m")
    assert "200 host-days" in result.stderr
    assert 0.3 <= len(list(threatsift.scan(tmp_path / "1.json", models=[tmp_path / "m"]))) / 200 <= 0.5


@pytest.mark.slow
def test_a_networks_own_bursts_stop_alerting_and_a_flood_still_does(tmp_path):
    usual = write_pcap(
        tmp_path / "usual.pcap", scenarios.office(60), scenarios.flood(300), scenarios.flood(400, dst="10.0.0.9")
    )
    assert len(list(threatsift.scan(usual))) == 2
    result = run("calibrate", "ddos-window", usual, "--false-alarms", "0.005", "-o", tmp_path / "m")
    assert "too little data for a steady rate" in result.stderr
    assert [each.subject for each in threatsift.scan(usual, models=[tmp_path / "m"])] == ["10.0.0.9"]
    assert (
        run("watch", "-", "--model", tmp_path / "m", input=(ROOT / "examples/flood.pcap.gz").read_bytes()).returncode
        == 1
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "name", "cause"),
    [("page", "phishing.html", "too little data"), ("ddos-table", "cic-flows.csv", "labelled as attacks"),
     ("patch", "flood.pcap.gz", "not scanned")],
)  # fmt: skip
def test_unusable_data_writes_no_model(tmp_path, model, name, cause):
    result = run("calibrate", model, ROOT / "examples" / name, "--false-alarms", "0.01", "-o", tmp_path / "m")
    assert result.returncode == 2 and cause in result.stderr and not (tmp_path / "m").exists()


@pytest.mark.slow
def test_real_benign_logs_with_stray_labels_are_taken(captures, tmp_path):
    logs = sorted(captures.glob("benign/*.conn.log.gz"))
    assert run("calibrate", "c2", *logs, "--false-alarms", "20%", "-o", tmp_path / "m").returncode == 0
