"""How packets become flows."""

import ipaddress

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import batches_of, read_flows
from tests.synthetic import scenarios as make
from tests.synthetic.captures import ACK, FIN, PSH, RST, SYN, write_pcap
from tests.synthetic.frames import A4, B4, ipv4, pcap, tcp, udp
from threatsift.traffic.addresses import format_addresses, parse_addresses
from threatsift.traffic.flows.meter import FlowMeter


def asks(flags, size=0, sequence=1):
    return ipv4(tcp(flags, bytes(size), sequence=sequence), 6)


def answers(flags, size=0):
    return ipv4(tcp(flags, bytes(size), 80, 1111), 6, B4, A4)


@pytest.fixture
def meter(tmp_path):
    def meter(*timed):
        times, frames = zip(*timed, strict=True)
        (tmp_path / "a").write_bytes(pcap(frames, 101, times))
        return read_flows(tmp_path / "a")[0]

    return meter


def test_the_eleven_features(meter):
    flows = meter(
        (0, asks(SYN)),
        (1, answers(SYN | ACK, 10)),
        (7, asks(PSH | ACK, 100)),
        (12, answers(ACK, 700)),
        (20, asks(ACK, 40)),
    )
    expected = {
        "bwd_payload_max_bytes": 700, "fwd_payload_min_bytes": 0, "bwd_payload_bytes": 710, "fwd_payload_bytes": 140,
        "packets_per_s": 0.25, "fwd_packets": 3, "ack_packets": 4, "idle_mean_us": 7e6, "payload_mean_bytes": 170,
        "bwd_payload_min_bytes": 10, "duration_us": 20_000_000,
    }  # fmt: skip
    assert flows.select(*expected).to_dicts() == [expected]


@pytest.mark.parametrize(
    "closing",
    [
        [asks(FIN | ACK), answers(FIN | ACK), asks(ACK)],
        [answers(FIN | ACK), asks(FIN | ACK), answers(ACK)],
        [asks(FIN | ACK), asks(FIN | ACK), answers(RST)],
        [answers(RST), asks(ACK), answers(RST)],
    ],
)
def test_a_teardown_stays_in_its_flow_and_a_new_syn_starts_another(meter, closing):
    frames = [asks(SYN), asks(SYN), answers(SYN | ACK), *closing, asks(SYN, sequence=999)]
    flows = meter(*enumerate(frames))
    assert flows.select(pl.col("fwd_packets") + pl.col("bwd_packets"), "ending").rows() == [
        (6, "ports reused"),
        (1, "input ended"),
    ]


def test_flows_expire_by_packet_time(meter):
    assert meter((0, ipv4(udp())), (120, ipv4(udp())), (241, ipv4(udp())))["fwd_packets"].to_list() == [2, 1]
    assert meter(*((time, asks(ACK)) for time in range(0, 4001, 500)))["ending"].to_list() == [
        "too long",
        "input ended",
    ]


def test_reordered_packets_give_no_negative_times(meter):
    assert meter((5, asks(ACK)), (4, asks(ACK))).select("duration_us", "gap_max_us").rows() == [(1_000_000, 0)]


def test_a_full_table_evicts_lone_packets_first_and_loses_none(tmp_path):
    path = write_pcap(tmp_path / "a", make.flood(), make.video_call(people=1))
    small = FlowMeter(max_flows=256)
    flows = pl.concat([*small.update(batches_of(path)[0].packets), *small.finish()])
    assert small.evicted > 8000
    assert flows["fwd_packets"].sum() + flows["bwd_packets"].sum() == 9000 + 4500
    assert flows.filter(pl.col("protocol") == 17).height == 2


def run_meter(path, **options):
    meter = FlowMeter(keep_lone_packets=False, **options)
    flows = [each for batch in batches_of(path) for each in meter.update(batch.packets)]
    return meter, pl.concat([*flows, *meter.finish()])


@pytest.mark.parametrize("hosts", [1, 256], ids=["one victim", "a prefix"])
def test_a_flood_is_sampled_and_a_sweep_of_its_victims_network_is_kept(tmp_path, hosts):
    sweep = make.flood(80, src="10.1.0.28", hosts=256, dport=445, seed=5)
    path = write_pcap(tmp_path / "a", make.flood(20_000, sources=1 << 30, hosts=hosts), sweep)
    meter, flows = run_meter(path, max_flows=16_384)
    assert flows.filter(dst_port=445).height == 240
    assert flows.height < 10_000
    assert (flows["fwd_packets"].sum() + meter.flood_packets, meter.cut_conversations) == (60_240, 0)


def test_a_port_scan_of_the_flooded_host_is_kept(tmp_path):
    scan = make.flood(300, src="10.1.0.28", dport=None, seed=5)
    flows = run_meter(write_pcap(tmp_path / "a", make.flood(20_000, sources=1 << 30), scan), max_flows=16_384)[1]
    assert flows.filter(pl.col("src_low") % 2**32 == 0x0A01001C).height > 800


@pytest.mark.parametrize(("count", "is_cut"), [(60, False), (100, True)])
def test_the_table_grows_before_it_cuts_conversations_and_counts_those_it_cuts(tmp_path, count, is_cut):
    frames = [
        frame
        for port in range(2000, 2000 + count)
        for frame in [ipv4(tcp(ACK, b"?", port, 80), 6), ipv4(tcp(ACK, b"!", 80, port), 6, B4, A4)] * 2
    ]
    (tmp_path / "a").write_bytes(pcap(frames, 101))
    meter, flows = run_meter(tmp_path / "a", max_flows=16)
    assert (meter.cut_conversations > 0) == is_cut
    assert flows["fwd_packets"].sum() + flows["bwd_packets"].sum() == 4 * count


@given(st.lists(st.ip_addresses().map(str) | st.text("0123456789.:af", max_size=16), min_size=1))
def test_addresses_round_trip_and_junk_is_null(spellings):
    high, low = parse_addresses(pl.Series(spellings))
    for text, again, missing in zip(
        spellings, format_addresses(high.fill_null(0), low.fill_null(0)), low.is_null(), strict=True
    ):
        try:
            address = ipaddress.ip_address(text)
        except ValueError:
            assert missing or text.count(".") == 3  # octets may have leading zeros
        else:
            assert ipaddress.ip_address(again) == (getattr(address, "ipv4_mapped", None) or address)
