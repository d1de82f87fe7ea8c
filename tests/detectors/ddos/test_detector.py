"""Floods are found and named; heavy legitimate traffic is left alone."""

import shutil
import subprocess

import numpy as np
import pytest

from tests.support import batches_of, findings_among, floods, read_flows, rows_of, scanned, watch_records
from tests.synthetic import frames
from tests.synthetic import scenarios as make
from tests.synthetic.captures import ACK, RST, START_S, SYN, UDP, ip, mixed, write_pcap
from threatsift.detectors.ddos.packets.detector import PacketFloodDetector
from threatsift.detectors.interface import Context
from threatsift.models.folder import load_model
from threatsift.records.batches import PacketBatch
from threatsift.records.settings import Settings
from threatsift.records.state import State
from threatsift.tables.records import concatenate, select

REAL = {
    "bacnet_37810_amp": ("10.10.10.1", ["bacnet-amplification", "dhdiscover-amplification"]),
    "cicddos2019_syn": ("192.168.50.4", ["syn"]),
    "dns_rrsig_fragmented_amp": ("10.10.10.10", ["dns-amplification", "fragment"]),
    "isakmp_amp": ("10.10.10.10", ["isakmp-amplification"]),
    "syn_ecn_cwr_flood": ("10.10.10.10", ["syn"]),
    "syn_flood_spoofed": ("10.10.10.10", ["syn"]),
    "synack_reflection": ("10.10.10.10", ["syn-ack"]),
}
ATTACKS = {
    "syn": make.flood(),
    "syn-ack": make.flood(flags=SYN | ACK, sport=80, dport=None),
    "ack": make.flood(flags=ACK),
    "rst": make.flood(flags=RST),
    "tcp": make.flood(flags=0x29),
    "udp": make.flood(protocol=UDP, dport=None, size=540),
    "udp from one source": make.flood(protocol=UDP, sources=1, sport=4444, dport=80, size=1400),
    "udp to the DNS port": make.flood(protocol=UDP, dport=53, size=1200),
    "icmp": make.ping_flood(),
    "fragment": make.flood(protocol=UDP, fragment=185, size=1500),
    "other-ip": make.flood(protocol=50, size=600),
    "ntp-amplification": make.amplification(123, 468),
    "ssdp-amplification": make.amplification(1900, 320),
    "memcached-amplification": make.amplification(11211, sources=12, dport=80),
    "cldap-amplification": make.amplification(389),
    "port-41794-amplification": make.amplification(41794),
}
LEGITIMATE = {
    "web server": make.web_server,
    "resolver": make.resolver,
    "download": make.speed_test,
    "upload": lambda: make.speed_test(upload=True),
    "QUIC download": lambda: make.speed_test(UDP, 443),
    "QUIC upload": lambda: make.speed_test(UDP, 443, upload=True),
    "tunnel on an odd port": lambda: make.speed_test(UDP, 41641),
    "video call": make.video_call,
    "port scan": lambda: make.flood(1000, sources=1, dport=None),
    "syslog": lambda: make.flood(protocol=UDP, dport=514, size=400, sources=300),
}


def detect(*batches, sampling=None, **options):
    detector = PacketFloodDetector(load_model("ddos-window"), Context("test", Settings(sampling=sampling)), **options)
    for batch in batches:
        detector.update(PacketBatch(batch))
    return detector


def packets_of(path):
    return concatenate([batch.packets for batch in batches_of(path)])


def assert_names(findings, victim, vectors):
    assert [finding.subject for finding in findings] == [victim]
    assert findings[0].details["vectors"][: len(vectors)] == vectors


@pytest.mark.slow
@pytest.mark.parametrize("name", REAL)
def test_real_flood_alone_amid_benign_traffic_and_as_a_flow_log(captures, tmp_path, name):
    path = captures / "ddos" / f"{name}.pcap.gz"
    assert_names(floods(path), *REAL[name])

    attack = packets_of(path)
    parts = [attack]
    for benign in ("app_netflix", "app_gnutella", "app_zoom", "facetime_ustc", "app_instagram"):
        parts.append(packets_of(captures / "benign" / f"{benign}.pcap.gz"))
        parts[-1]["time_us"] += int(np.median(attack["time_us"]) - np.median(parts[-1]["time_us"]))
    assert_names(detect(*parts).finish(), *REAL[name])

    read_flows(path)[0].write_parquet(tmp_path / "flows.parquet")
    assert_names(floods(tmp_path / "flows.parquet"), REAL[name][0], REAL[name][1][:1])


@pytest.mark.slow
def test_no_real_benign_file_alerts_whichever_direction_was_captured(captures):
    paths = [captures / row["path"] for row in rows_of(captures / "labels.csv") if row["label"] == "benign"]
    assert len(paths) == 94
    assert floods(paths) == []
    for path in (path for path in paths if ".pcap" in path.name):
        packets = packets_of(path)
        for direction in (packets["src_low"] < packets["dst_low"], packets["src_low"] > packets["dst_low"]):
            assert detect(select(packets, direction)).finish() == [], path


@pytest.mark.slow
@pytest.mark.parametrize("name", ATTACKS)
def test_each_vector_is_named(tmp_path, name):
    findings = floods(write_pcap(tmp_path / "a.pcap", ATTACKS[name], make.office(10)))
    assert_names(findings, make.HOST, [name.split()[0]])
    assert findings[0].details["packets"] == pytest.approx(9000, rel=0.01)


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("tcpdump"), reason="needs tcpdump")
@pytest.mark.parametrize("name", ATTACKS)
def test_the_filter_matches_the_attack_and_little_else(tmp_path, name):
    path = write_pcap(tmp_path / "a.pcap", ATTACKS[name], make.office(10))
    command = ["tcpdump", "-r", "-", "--count", floods(path)[0].details["bpf"]]
    matched = subprocess.run(command, input=path.read_bytes(), capture_output=True, check=True).stdout
    assert 9000 <= int(matched.split()[0]) <= 9160


@pytest.mark.slow
@pytest.mark.parametrize("view", [lambda table: table, make.inbound], ids=["both directions", "inbound"])
@pytest.mark.parametrize("name", LEGITIMATE)
def test_heavy_legitimate_traffic_is_no_flood(tmp_path, name, view):
    traffic = view(LEGITIMATE[name]())
    for start, end in ((0, 9), (0.8, 2.1), (1.0, 2.9)):
        path = write_pcap(tmp_path / "a.pcap", make.excerpt(traffic, start, end))
        assert floods(path) == []
        read_flows(path)[0].write_parquet(tmp_path / "flows.parquet")
        assert floods(tmp_path / "flows.parquet") == []


@pytest.mark.parametrize("view", [lambda table: table, make.inbound], ids=["both directions", "inbound"])
def test_a_flood_on_a_busy_server_is_found(tmp_path, view):
    web = write_pcap(tmp_path / "web.pcap", view(mixed(make.web_server(), make.flood(start=1))))
    assert_names(floods(web), make.HOST, ["syn"])
    dns = write_pcap(tmp_path / "dns.pcap", view(mixed(make.resolver(), make.amplification(53, start=1))))
    assert_names(floods(dns), make.HOST, ["dns-amplification"])


def test_requests_seen_one_way_are_a_flood_only_as_a_surge_over_the_past(tmp_path):
    queries = make.flood(5000, start=30, protocol=UDP, dport=53, size=70)
    assert floods(write_pcap(tmp_path / "alone.pcap", queries)) == []
    (surge,) = floods(write_pcap(tmp_path / "a.pcap", make.inbound(make.resolver(40, 40)), queries))
    assert surge.details["usual_packets_per_s"] == pytest.approx(60, rel=0.2)


@pytest.mark.parametrize(
    ("hosts", "rate", "prefix"),
    [(256, 600, "192.0.2.0/24"), (256, 40_000, "192.0.2.0/24"), (1024, 2000, "192.0.0.0/22")],
)
def test_a_spread_flood_is_one_incident_on_the_prefix(tmp_path, hosts, rate, prefix):
    path = write_pcap(tmp_path / "a.pcap", make.flood(rate, hosts=hosts), make.office(10))
    assert_names(floods(path), prefix, ["syn"])


def test_a_flooded_host_is_named_although_its_network_is_being_scanned(tmp_path):
    path = write_pcap(tmp_path / "a.pcap", make.flood(), make.flood(60, hosts=256, dport=None, seed=9))
    assert_names(floods(path), make.HOST, ["syn"])


def test_ipv6_victim_and_prefix(tmp_path):
    for victims, subject in ((1, "2001:db8:1::1"), (500, "2001:db8:1::/64")):
        syns = [
            frames.ipv6(frames.tcp(SYN), 6, f"2001:db8:ff::{number:x}", f"2001:db8:1::{number % victims + 1:x}")
            for number in range(1000)
        ]
        (tmp_path / "a.pcap").write_bytes(frames.pcap(syns, link_type=101))
        assert_names(floods(tmp_path / "a.pcap"), subject, ["syn"])


def test_pulses_are_one_attack_and_a_later_flood_is_another(tmp_path):
    pulses = [make.flood(1000, 1, start, seed=start) for start in (0, 40, 80, 600)]
    other_victim = make.flood(1000, 1, dst="203.0.113.5")
    findings = floods(write_pcap(tmp_path / "a.pcap", *pulses, other_victim))
    found = sorted((finding.subject, finding.details["packets"]) for finding in findings)
    assert found == [(make.HOST, 1000), (make.HOST, 3000), ("203.0.113.5", 1000)]
    assert len({finding.id for finding in findings}) == 3


def test_a_long_logged_flow_counts_at_its_rate(tmp_path):
    def log(seconds):
        rows = "".join(f"{START_S},{seconds},198.18.0.{n},123,{make.HOST},9999,udp,600,280800\n" for n in range(100))
        (tmp_path / "a.csv").write_text("start,duration,src_ip,src_port,dst_ip,dst_port,proto,packets,bytes\n" + rows)
        return floods(tmp_path / "a.csv")

    (finding,) = log(60)
    assert finding.details["peak_packets_per_s"] == 1000
    assert (finding.end - finding.start).total_seconds() == 60
    assert log(6000) == []


def test_a_log_with_minute_times_does_not_pile_up(tmp_path):
    rows = "".join(f"2026-01-05 10:00,198.18.{n // 256}.{n % 256},{make.HOST},443,tcp,S\n" for n in range(1000))
    (tmp_path / "a.csv").write_text("time,src,dst,dport,proto,flags\n" + rows)
    assert floods(tmp_path / "a.csv") == []


@pytest.mark.parametrize("name", ["dns_rrsig_fragmented_amp", "cicddos2019_syn", "synack_reflection"])
def test_packets_in_any_order_and_across_a_restart_give_the_same_findings(captures, name):
    packets = packets_of(captures / "ddos" / f"{name}.pcap.gz")
    shuffled = select(packets, np.random.default_rng(0).permutation(len(packets)))
    restored = detect()
    restored.merge(State.from_bytes(detect(shuffled[:2000]).snapshot().to_bytes()))
    restored.update(PacketBatch(shuffled[2000:]))
    assert restored.finish() == detect(packets).finish()


@pytest.mark.slow
def test_together_joins_files_that_are_each_too_quiet(tmp_path):
    attack = make.flood(400)
    parts = [write_pcap(tmp_path / f"{share}.pcap", attack.gather_every(8, share)) for share in range(8)]
    assert floods(parts) == []
    (joined,) = floods(parts, together=True)
    (whole,) = floods(write_pcap(tmp_path / "whole.pcap", attack))
    assert (joined.id, joined.details, joined.source) == (whole.id, whole.details, str(parts[0]))


@pytest.mark.slow
def test_a_full_table_loses_no_packets_and_invents_no_flood(tmp_path):
    attack = packets_of(write_pcap(tmp_path / "a.pcap", make.flood(50_000, sources=1 << 30)))
    (finding,) = detect(attack, max_slices=16_384).finish()
    assert finding.details["packets"] == 150_000
    assert finding.details["sources"] == pytest.approx(150_000, rel=0.02)
    legitimate = packets_of(write_pcap(tmp_path / "b.pcap", make.web_server()))
    assert detect(legitimate, max_slices=32_768).finish() == []


@pytest.mark.slow
def test_a_scan_is_found_during_a_flood_that_overflows_the_flow_table(tmp_path):
    sweep = make.flood(80, src="10.1.0.28", dst=ip("10.1.0.0") + np.arange(240), dport=445, seed=5)
    found, (report,) = scanned(write_pcap(tmp_path / "a.pcap", make.flood(110_000, sources=1 << 29), sweep))
    assert [(each.detector, each.subject) for each in found] == [("ddos", make.HOST), ("probe", "10.1.0.28")]
    assert (report.status, report.dropped) == ("ok", {})


def test_a_sampled_flood_keeps_its_totals_and_its_heavy_source(tmp_path):
    heavy = make.flood(500, src="203.0.113.7")
    (finding,) = floods(write_pcap(tmp_path / "a.pcap", make.flood(50_000, sources=1 << 29), heavy))
    assert finding.details["packets"] == 151_500
    assert finding.details["sources"] == pytest.approx(150_000, rel=0.03)
    assert [source["packets"] for source in finding.details["top_sources"][:2]] == [1500, pytest.approx(1, abs=1)]


def test_a_running_flood_is_reported_at_once_and_again_with_its_totals_under_one_id(tmp_path):
    packets = packets_of(write_pcap(tmp_path / "a.pcap", make.flood()))
    detector = detect(packets)
    (first,) = detector.advance((START_S + 2) * 1_000_000)
    (whole,) = detector.advance((START_S + 30) * 1_000_000)
    assert detector.advance((START_S + 40) * 1_000_000) == []
    assert (first.id, first.details["packets"] < 3000) == (whole.id, True)
    assert (whole.end + whole.quiet_after).timestamp() == START_S + 80.5
    assert [whole.details["packets"], whole.reasons] == [9000, detect(packets).finish()[0].reasons]
    assert detector.advance((START_S + 90) * 1_000_000) == [whole]
    assert detector.finish() == []


@pytest.mark.slow
def test_watch_closes_a_flood_with_its_final_figures_and_rule(tmp_path):
    path = write_pcap(tmp_path / "a.pcap", make.flood(1000, 25), make.flood(1, 200, dst="192.0.2.77"))
    opened, closed = findings_among(watch_records(path, detectors=("ddos",)))
    (whole,) = floods(path)
    assert (opened.state, opened.id, opened.details["packets"] < 1000) == ("open", closed.id, True)
    assert (closed.state, closed.id, closed.reasons) == ("closed", whole.id, whole.reasons)
    assert closed.details["nftables"] == whole.details["nftables"]


def test_history_that_a_full_table_lets_go_is_counted(tmp_path, monkeypatch):
    monkeypatch.setattr("threatsift.detectors.ddos.packets.history._MAX_ROWS", 100)
    detector = detect(packets_of(write_pcap(tmp_path / "a.pcap", make.flood(2000, 1, start=0, hosts=128))))
    detector.finish()
    assert list(detector.dropped.values()) == [128 - 75]


@pytest.mark.parametrize(("seconds", "is_lost"), [(10, True), (4000, False)])
def test_samples_are_counted_as_lost_if_they_went_before_a_slow_flood_could_show(
    tmp_path, monkeypatch, seconds, is_lost
):
    for module in ("sampled.windows", "packets.detector"):
        monkeypatch.setattr(f"threatsift.detectors.ddos.{module}.MAX_SAMPLES", 1024)
    downloads = make.flood(4000 / seconds, seconds, flags=ACK, size=1400)
    detector = detect(packets_of(write_pcap(tmp_path / "a.pcap", downloads)), sampling=1000)
    assert (detector.finish(), bool(detector.dropped)) == ([], is_lost)
