"""Capture files: containers, compression, damage, and agreement with tshark."""

import gzip
from datetime import UTC, datetime
from functools import partial

import polars as pl
import pytest
import zstandard
from hypothesis import given
from hypothesis import strategies as st

from tests.support import floods, read_flows, rows_of
from tests.synthetic import scenarios as make
from tests.synthetic.captures import write_pcap
from tests.synthetic.frames import block, ethernet, ipv4, ipv6, pcap, pcapng_section, tcp, udp
from threatsift.inputs.containers import limits

FRAME = ethernet(ipv4(udp()))
CUSTOM_BLOCKS = {"017": 4, "018": 4, "102": 3, "202": 3}
# Ours less tshark's, for TCP and UDP; docs/research/flows.md gives the reasons.
DIFFERENCES = {
    "ipv4_fragmented-3": (1, 0),
    "radiotap": (0, -2),
    "tunnels_geneve": (0, -2),
    "tunnels_gtp_gtp1_gn_normal_incl_fragment": (0, -1),
    "tunnels_vxlan": (0, -4),
}


def conversations(flows):
    ends = [pl.format("{} {}", f"{side}_ip", f"{side}_port") for side in ("src", "dst")]
    flows = flows.filter(pl.col("src_port") + pl.col("dst_port").cast(int) > 0)
    flows = flows.with_columns(pair=pl.min_horizontal(ends) + " " + pl.max_horizontal(ends))
    tcp_flows = flows.filter(pl.col("protocol") == 6)
    # As tshark does, count a pair of ports again when a new SYN reuses it, and not after a silence.
    reopened = (pl.col("pair").cum_count().over("pair") > 1) & (pl.col("fwd_tcp_flags") & 2 > 0)
    return tcp_flows["pair"].n_unique() + tcp_flows.filter(reopened).height, flows.filter(pl.col("protocol") == 17)[
        "pair"
    ].n_unique()


@pytest.mark.slow
def test_packets_and_conversations_agree_with_tshark(captures):
    differences, untimed = {}, 0
    for row in rows_of(captures / "expected.csv"):
        flows, report = read_flows(captures / row["path"])
        name = row["path"].rpartition("/")[2].partition(".pcap")[0]
        assert report.records == int(row["packets"]) - CUSTOM_BLOCKS.get(name.partition("_test")[2], 0), name
        assert flows["fwd_packets"].sum() + flows["bwd_packets"].sum() == report.records - sum(report.skipped.values())
        untimed += "no timestamp" in report.skipped
        tcp_count, udp_count = conversations(flows)
        difference = (tcp_count - int(row["tcp_conversations"]), udp_count - int(row["udp_conversations"]))
        if any(difference) and "no timestamp" not in report.skipped:
            differences[name] = difference
    assert (differences, untimed) == (DIFFERENCES, 14)


def test_byte_order_and_time_resolution_change_nothing(captures):
    reference = read_flows(captures / "formats/pairs/wikipedia.pcap.gz")[0]
    for variant in ("be_micro", "be_nano", "le_nano"):
        assert read_flows(captures / f"formats/pairs/wikipedia.{variant}.pcap.gz")[0].equals(reference)


def test_pcapng_sections_have_their_own_byte_order_and_clock(tmp_path):
    sections = [
        pcapng_section(FRAME, 1000_500_000_000, resolution=9),
        pcapng_section(FRAME, 2000 * 1024 + 512, resolution=0x80 | 10, order=">"),
        pcapng_section(FRAME, 500, resolution=3, offset_s=3000),
        pcapng_section(FRAME, 2**64 - 1, resolution=0),
    ]
    (tmp_path / "a").write_bytes(b"".join(sections))
    flows, report = read_flows(tmp_path / "a")
    assert flows["start"].to_list() == [datetime.fromtimestamp(time, UTC) for time in (1000.5, 2000.5, 3000.5)]
    assert report.skipped == {"impossible timestamp": 1}


def test_simple_packet_blocks_get_no_time_and_the_input_is_not_clean(tmp_path):
    frames = [ethernet(ipv4(tcp(2, sport=1024 + n), 6, f"198.51.100.{n % 200}")) for n in range(1000)]
    simple = b"".join(block(3, len(frame).to_bytes(4, "little") + frame) for frame in frames)
    (tmp_path / "a").write_bytes(pcapng_section(FRAME, 1_767_607_200_000_000) + simple)
    reports = []
    assert floods(tmp_path / "a", on_input=reports.append) == []
    assert (reports[0].status, reports[0].skipped) == ("partial", {"no timestamp": 1000})
    assert "times are missing" in reports[0].message


# Without compression the gzip file is large enough to be unpacked on a thread of its own.
@pytest.mark.slow
@pytest.mark.parametrize(
    "compress", [bytes, gzip.compress, partial(gzip.compress, compresslevel=0), zstandard.compress]
)
def test_a_cut_file_gives_what_came_before_and_joined_members_are_read(tmp_path, compress):
    whole = write_pcap(tmp_path / "a", make.flood(seconds=30)).read_bytes()
    (tmp_path / "a").write_bytes(compress(whole[:5000]) + compress(whole[5000:]))
    assert read_flows(tmp_path / "a")[1].records == 90_000
    (tmp_path / "a").write_bytes(compress(whole)[:-50_001])
    reports = []
    assert len(floods(tmp_path / "a", on_input=reports.append)) == 1
    assert (reports[0].status, reports[0].message[:9]) == ("partial", "truncated")


@pytest.mark.parametrize(
    ("content", "status", "cause"),
    [
        (b"", "error", "empty"),
        (pcap([]), "error", "empty"),
        (pcap([])[:10], "error", "truncated"),
        (bytes(range(256)), "error", "unknown format"),
        (b"Some notes.\n", "error", "unknown format"),
        (b"\x1f\x8b" + bytes(99), "error", "corrupt"),
        (b"PAR1" + bytes(99), "error", "corrupt"),
        (pcap([FRAME]) + b"\xff" * 99, "partial", "impossible length"),
        (pcap([FRAME]) + bytes(99), "partial", "impossible length"),
        (pcap([FRAME], link_type=127), "error", "unsupported link type 127"),
        (pcapng_section(FRAME, 1) + pcapng_section(FRAME, 2, link_type=127), "partial", "unsupported link type 127"),
        ("time,src,dst".encode("utf-16"), "error", "empty"),
    ],
)
def test_bad_files_name_their_cause(tmp_path, content, status, cause):
    (tmp_path / "a").write_bytes(content)
    report = read_flows(tmp_path / "a")[1]
    assert report.status == status
    assert cause in report.message


def test_a_decompression_bomb_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "_ANY_RATIO_BELOW_BYTES", 1 << 20)
    (tmp_path / "a").write_bytes(zstandard.compress(pcap([FRAME + bytes(60_000)] * 500)))
    assert "bomb" in read_flows(tmp_path / "a")[1].message


SEEDS = [pcap([FRAME, ethernet(ipv6(tcp(2), 6), 0x86DD)] * 2), pcapng_section(FRAME, 1) * 2]


@pytest.mark.slow
@given(
    st.sampled_from(SEEDS),
    st.lists(st.tuples(st.integers(4, 999), st.integers(0, 255)), max_size=8),
    st.integers(0, 60),
)
def test_any_damage_is_reported_and_every_packet_accounted_for(tmp_path, seed, changes, cut):
    content = bytearray(seed)
    for at, value in changes:
        content[at % len(content)] = value
    (tmp_path / "a").write_bytes(content[: len(content) - cut])
    flows, report = read_flows(tmp_path / "a")
    assert flows["fwd_packets"].sum() + flows["bwd_packets"].sum() == report.records - sum(report.skipped.values())
    assert (report.status == "ok") == (report.message is None)
