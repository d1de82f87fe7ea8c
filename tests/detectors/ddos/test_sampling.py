"""Sampled traffic, repeated records and records that arrive late."""

import json
import random
import time

import numpy as np
import polars as pl
import pytest

from tests.detectors.ddos.test_detector import LEGITIMATE, REAL, assert_names, detect, packets_of
from tests.support import batches_of, floods, read_flows, scanned
from tests.synthetic import frames
from tests.synthetic import scenarios as make
from tests.synthetic.captures import START_S, UDP, mixed, write_pcap
from tests.synthetic.sampling import flow_records, sampled
from threatsift.engine.driver import Driver
from threatsift.errors import UsageError
from threatsift.models.folder import load_model
from threatsift.records.batches import FlowBatch
from threatsift.records.needs import Offer
from threatsift.records.settings import Settings
from threatsift.records.state import State
from threatsift.tables.records import select


@pytest.fixture
def decoded(tmp_path):
    return lambda *tables: packets_of(write_pcap(tmp_path / "a.pcap", *tables))


@pytest.mark.slow
@pytest.mark.parametrize("rate", [100, 1000])
@pytest.mark.parametrize("name", REAL)
def test_a_real_flood_is_found_in_samples(captures, name, rate):
    # Three quarters of one capture are the victim's ordinary traffic.
    kept = sampled(packets_of(captures / "ddos" / f"{name}.pcap.gz"), rate, 400 if "rrsig" in name else 100)
    for findings in (detect(kept, sampling=rate).finish(), floods(flow_records(kept, rate))):
        assert {finding.subject for finding in findings} == {REAL[name][0]}
        assert findings[0].details["vectors"][0] in REAL[name][1]


@pytest.mark.slow
@pytest.mark.parametrize("name", LEGITIMATE)
def test_a_sampled_heavy_load_is_no_flood(decoded, name):
    for table in (both := LEGITIMATE[name](), make.inbound(both)):
        kept = sampled(decoded(table), 1000, 3000)
        assert detect(kept, sampling=1000).finish() == floods(flow_records(kept, 1000)) == []


@pytest.mark.slow
def test_the_rate_may_be_stated_given_or_multiplied_in(decoded, tmp_path):
    kept = sampled(decoded(make.flood(20_000, 5), make.web_server(500)), 100)
    stated, scaled = flow_records(kept, 100), flow_records(kept, 100, scaled=True)
    (expected,) = floods(stated)
    assert (expected.details["packets"], expected.details["sampling"]) == (pytest.approx(100_000, rel=0.15), 100)
    assert expected.details["peak_packets_per_s"] == pytest.approx(20_000, rel=0.25)
    for findings in (
        floods(stated.drop("sampling_rate"), sampling=100),
        floods(stated, sampling=7),
        floods(stated.with_columns(sampling_rate=pl.lit("1:100"))),
        floods(stated.with_columns(sampling_rate=0.01)),
        floods(scaled),
        floods(scaled, sampling=100),
        floods(scaled.with_columns(sampling_rate=100)),
    ):
        assert [finding.details["packets"] for finding in findings] == [expected.details["packets"]]
    stated.write_csv(tmp_path / "a.csv")
    flows, _ = read_flows(tmp_path / "a.csv")
    assert (flows["sampling"].unique().to_list(), flows["fwd_packets"].min()) == ([100], 1)
    with pytest.raises(UsageError, match="whole number"):
        floods(stated, sampling=0)


def test_goflow2_states_the_rate_and_the_exporter(tmp_path):
    row = {"type": "IPFIX", "time_flow_start_ns": START_S * 10**9, "src_addr": "192.0.2.1", "dst_addr": "192.0.2.2"}
    row |= {"proto": "UDP", "packets": 1, "bytes": 90, "sampling_rate": 512, "sampler_address": "10.0.0.1"}
    (tmp_path / "a.json").write_text(json.dumps(row) + "\n")
    assert read_flows(tmp_path / "a.json")[0].select("sampling", "exporter").row(0) == (512, "10.0.0.1")


def test_a_sampled_flood_on_a_prefix_spares_a_network_of_servers(decoded):
    assert_names(detect(decoded(make.flood(60, hosts=256)), sampling=1000).finish(), "192.0.2.0/24", ["syn"])
    servers = sampled(decoded(make.inbound(make.web_server())), 100, 5000)
    servers["dst_low"] += servers["src_port"] % np.uint64(200)
    assert detect(servers, sampling=100).finish() == []


def test_samples_merge_in_any_order(decoded):
    packets = decoded(make.flood(2, 100))
    merged = detect(sampling=1000)
    for share in (2, 0, 1):
        part = detect(select(packets, np.arange(len(packets)) % 3 == share), sampling=1000)
        merged.merge(State.from_bytes(part.snapshot().to_bytes()))
    (finding,) = merged.finish()
    assert [finding] == detect(packets, sampling=1000).finish()


def test_the_same_flows_from_two_exporters_count_once_and_different_ones_add_up(decoded):
    flows = flow_records(decoded(make.flood(250)), 1)
    (once,) = floods(flows)
    (twice,) = floods(pl.concat(flows.with_columns(exporter=pl.lit(name)) for name in "ab"))
    (shared,) = floods(flows.with_columns(exporter=pl.int_range(pl.len()) % 4))
    assert once.details["packets"] == twice.details["packets"] == shared.details["packets"] == 750


def test_probe_and_c2_leave_samples_out(decoded):
    sweep = flow_records(decoded(make.flood(100, src="10.0.0.5", hosts=256, dport=445)), 1)
    sweep = sweep.with_columns(bwd_packets=0).rename({"packets": "fwd_packets", "bytes": "fwd_bytes"})
    for name in ("probe", "c2"):
        assert scanned(sweep, inside="192.0.2.0/24", detectors=[name])[0]
    findings, (report,) = scanned(sweep, inside="192.0.2.0/24", sampling=100, detectors=["probe", "c2"])
    assert findings == []
    assert "left out the sampled flows" in report.message


@pytest.mark.slow
@pytest.mark.parametrize("rate", [1, 100])
def test_late_records_add_up_and_open_one_finding(decoded, tmp_path, monkeypatch, rate):
    def arrivals(*tables):
        records = flow_records(sampled(decoded(*tables), rate), rate).with_columns(bwd_packets=0)
        records.sample(fraction=1, shuffle=True, seed=0).write_parquet(tmp_path / "a.parquet")
        flows = pl.concat(batch.flows for batch in batches_of(tmp_path / "a.parquet"))
        driver, found = Driver(Settings(), "test", is_live=True), []
        driver.prepare([load_model("ddos-window")], Offer("flow-parquet", ("flows",)))
        for second, part in enumerate(flows.iter_slices(flows.height // 12 + 1), 180):
            monkeypatch.setattr(time, "monotonic", lambda second=second: second)
            found += [*driver.update(FlowBatch(part)), *driver.advance((START_S + second) * 10**6)]
        return found, list(driver.advance((START_S + 300) * 10**6)), flows.height

    growing, (last,), count = arrivals(make.flood(400 if rate == 1 else 4000, start=0))
    assert {finding.id for finding in growing} == {last.id}
    assert last.details["packets"] == pytest.approx(count * rate, rel=0.05)


def test_one_way_records_are_judged_although_the_clock_stands_still(decoded, tmp_path, monkeypatch):
    flow_records(decoded(make.flood(400)), 1).write_parquet(tmp_path / "a.parquet")
    driver = Driver(Settings(), "test", is_live=True)
    driver.prepare([load_model("ddos-window")], Offer("flow-parquet", ("flows",)))
    found = list(driver.feed(batches_of(tmp_path / "a.parquet"), threaded=False))
    for step in range(10):
        monkeypatch.setattr(time, "monotonic", lambda step=step: 1 + step / 5)
        found += driver.advance((START_S + 3) * 10**6)
    assert [finding.subject for finding in found] == [make.HOST]


def test_a_gre_flood_is_named_and_a_tunnel_is_still_unwrapped(tmp_path):
    def capture(senders):
        draw = random.Random(0).randrange
        inner = (frames.ipv4(frames.udp(), dst=f"10.{draw(256)}.{draw(256)}.1") for _ in range(3000))
        outer = [
            frames.ipv4(b"\0\0\x08\0" + packet, 47, f"198.18.0.{number % senders}", make.HOST)
            for number, packet in enumerate(inner)
        ]
        (tmp_path / "a.pcap").write_bytes(frames.pcap(outer, 101, [START_S + n / 1000 for n in range(3000)]))
        return tmp_path / "a.pcap"

    (finding,) = floods(capture(200))
    assert (finding.subject, finding.title[:9]) == (make.HOST, "GRE flood")
    assert floods(capture(20)) == []
    assert 47 not in read_flows(capture(20))[0]["protocol"]


@pytest.mark.parametrize("port", [53, 514, 2055])
def test_udp_to_the_port_of_a_service(tmp_path, port):
    attack = make.flood(800, start=20, protocol=UDP, dport=port, size=228, sources=500)
    assert_names(floods(write_pcap(tmp_path / "a.pcap", mixed(attack, make.office(30)))), make.HOST, ["udp"])
    elsewhere = make.office(30).filter(pl.col("dport") == 53)
    assert_names(floods(write_pcap(tmp_path / "a.pcap", attack, elsewhere)), make.HOST, ["udp"])
