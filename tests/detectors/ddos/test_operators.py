"""What operators set and need: thresholds, exporters behind others, floods from inside, and the blackhole route."""

import numpy as np
import polars as pl
import pytest

import threatsift
from tests.detectors.ddos.test_detector import packets_of
from tests.support import floods
from tests.synthetic import scenarios as make
from tests.synthetic.captures import UDP, write_pcap
from tests.synthetic.sampling import flow_records, sampled
from threatsift import UsageError
from threatsift.records.thresholds import parse_threshold, parse_thresholds


@pytest.fixture
def capture(tmp_path):
    return lambda *tables: write_pcap(tmp_path / "a.pcap", *tables)


@pytest.mark.parametrize(
    ("thresholds", "is_flood"),
    [
        (["192.0.2.0/24=2kpps"], True),
        (["192.0.2.0/24=5kpps"], False),
        (["192.0.2.0/24=5kpps,10Mbps"], True),
        (["192.0.2.0/24=20Mbps"], False),
        (["192.0.2.0/28=5kpps", "192.0.2.0/24=2kpps"], False),
        (["198.51.100.0/24=5kpps", "::/1=5kpps"], True),
    ],
)
def test_the_narrowest_threshold_decides(capture, thresholds, is_flood):
    path = capture(make.flood(3000, protocol=UDP, dport=None, size=500))
    assert len(floods(path, flood_threshold=thresholds)) == is_flood


def test_a_threshold_adds_up_the_vectors_and_may_lie_under_the_usual_rates(capture):
    path = capture(make.flood(60), make.flood(60, protocol=UDP, dport=None, seed=2))
    assert floods(path) == []
    (found,) = floods(path, flood_threshold="192.0.2.10 100 pps")
    assert sorted(found.details["vectors"]) == ["syn", "udp"]
    assert found.reasons[-1].endswith("times the threshold that is set for 192.0.2.10/32")


def test_a_threshold_holds_for_a_flood_that_is_spread_over_the_network_and_spares_a_download(capture):
    path = capture(make.flood(3000, hosts=256))
    assert [each.subject for each in floods(path, flood_threshold="192.0.2.0/24=2kpps")] == ["192.0.2.0/24"]
    assert floods(path, flood_threshold="192.0.2.0/24=5kpps") == []
    assert floods(capture(make.speed_test()), flood_threshold="192.0.2.0/24=1Mbps") == []


def test_a_threshold_is_read_as_people_write_it():
    assert parse_threshold(" 10.0.0.1/8 = 1.5 Gbit/s, 20K PPS")[1:] == (20_000, 1.5e9)


@pytest.mark.parametrize("rest", ["", "=1000", "=1pps", "=20pps,30pps", "=20,000pps", "=5GB", "=5MBps", "x=20pps"])
def test_a_threshold_that_is_unclear_is_refused(rest):
    with pytest.raises(UsageError, match="--flood-threshold takes"):
        parse_threshold(f"10.0.0.0/8{rest}")


def test_a_networks_two_rates_may_be_given_apart():
    assert [each[1:] for each in parse_thresholds(["10.0.0.0/8=20kpps", "10.0.0.0/8=1Gbps"])] == [(20_000, 1e9)]


def test_two_sampling_exporters_are_named_and_the_inner_one_can_be_left_out(capture):
    flows = flow_records(sampled(packets_of(capture(make.flood(20_000, 3))), 50), 100)
    flows = flows.with_columns(exporter=pl.format("10.0.{}.1", pl.int_range(pl.len()) % 2))
    (both,), (edge,) = floods(flows), floods(flows, inner_exporter="10.0.1.0/24")
    assert both.details["exporters"] == ["10.0.0.1", "10.0.1.1"]
    assert any("added up from the samples of 10.0.0.1 and 10.0.1.1" in reason for reason in both.reasons)
    assert "exporters" not in edge.details
    assert edge.details["packets"] == pytest.approx(both.details["packets"] / 2, rel=0.02)
    (internal,) = floods(flows, inner_exporter="10.0.0.0/16", inside="192.0.2.0/24,198.18.0.0/15")
    assert internal.details["packets"] == both.details["packets"]


def test_inside_hosts_that_flood_an_outsider_get_the_cases(capture):
    path = capture(make.flood(2000, src="10.0.0.5"), make.flood(1000, src="10.0.0.6", seed=2))
    flood, accomplice, *cases = threatsift.scan(path, detectors=["ddos"], cases=True)
    assert (flood.subject, accomplice.details["flood"]) == (make.HOST, flood.id)
    assert sorted((case.subject, case.title) for case in cases) == [
        (host, f"Floods {make.HOST}") for host in ("10.0.0.5", "10.0.0.6")
    ]
    *_, case = threatsift.scan(path, detectors=["ddos"], cases=True, inside="192.0.2.0/24")
    assert case.subject == make.HOST


def test_only_a_single_address_gets_a_blackhole_route(capture):
    (found,) = floods(capture(make.flood()))
    assert found.details["blackhole"] == "route 192.0.2.10/32 next-hop 192.0.2.1 community [ 65535:666 no-export ];"
    (found,) = floods(capture(make.flood(hosts=256)))
    assert "blackhole" not in found.details


@pytest.mark.parametrize("port", [53, 123, 514, 2055, 5060, 6881])
def test_unanswered_udp_from_new_sources_is_a_flood_on_any_port(capture, port):
    def datagrams(seconds, start):
        sizes = np.random.default_rng(1).integers(60, 170, 800 * seconds)
        return make.flood(800, seconds, start, sources=500, protocol=UDP, dport=port, size=sizes)

    busy = make.inbound(make.web_server(100, 18))
    assert [each.details["vectors"] for each in floods(capture(busy, datagrams(3, 15)))] == [["udp"]]
    assert floods(capture(busy, datagrams(18, 0))) == []


def test_a_flood_that_was_there_from_the_start_is_a_surge_over_the_remembered_days(capture, tmp_path):
    def queries(rate, seconds, start=0):
        sizes = np.random.default_rng(1).integers(60, 170, round(rate * seconds))
        return make.flood(rate, seconds, start, protocol=UDP, dport=53, size=sizes)

    options = {"state": tmp_path / "state", "inside": "192.0.2.0/24"}
    today = write_pcap(tmp_path / "today.pcap", queries(1500, 2, start=4 * 86_400))
    assert floods(today, **options) == []
    assert floods(capture(queries(0.01, 3 * 86_400)), **options) == []
    assert [each.details["vectors"] for each in floods(today, **options)] == [["udp"]]
