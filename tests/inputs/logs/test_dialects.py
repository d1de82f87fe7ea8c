"""Every dialect gives the flows that the capture behind it gives."""

import gzip
import json

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import floods, read_flows, rows_of
from tests.synthetic.captures import START_S

ZEEK_FIELDS = "ts id.orig_h id.orig_p id.resp_h id.resp_p proto conn_state history orig_pkts orig_ip_bytes resp_pkts"
# For each dialect: its header, and a row for an unanswered SYN from 198.18.0.N.
SYN_LOGS = {
    "zeek-tsv": (
        "#separator \\x09\n#fields\t" + ZEEK_FIELDS.replace(" ", "\t"),
        f"{START_S}.5 198.18.0.N 999 192.0.2.10 80 tcp S0 S 1 40 0".replace(" ", "\t"),
    ),
    "zeek-csv": (ZEEK_FIELDS.replace(" ", "|"), f"{START_S}.5|198.18.0.N|999|192.0.2.10|80|tcp|S0|S|1|40|0"),
    "zeek-json": (
        "",
        '{"ts":"2026-01-05T10:00:00.5Z","id_orig_h":"198.18.0.N","id_orig_p":999,"id_resp_h":"192.0.2.10",'
        '"id_resp_p":80,"proto":"tcp","conn_state":"S0","orig_pkts":1,"orig_ip_bytes":40,"resp_pkts":0}',
    ),
    "suricata-eve": (
        '{"timestamp":"2026-01-05T11:00:00.000000+0100","event_type":"stats"}',
        '{"event_type":"flow","src_ip":"198.18.0.N","src_port":999,"dest_ip":"192.0.2.10","dest_port":80,"proto":"TCP",'
        '"flow":{"pkts_toserver":1,"pkts_toclient":0,"bytes_toserver":54,"start":"2026-01-05T11:00:00.500000+0100"},'
        '"tcp":{"tcp_flags_ts":"02","tcp_flags_tc":"00"}}',
    ),
    "argus-binetflow": (
        "StartTime,Dur,Proto,SrcAddr,Sport,Dir,DstAddr,Dport,State,TotPkts,TotBytes,SrcBytes",
        "2026/01/05 10:00:00.500000,0,tcp,198.18.0.N,999,   ->,192.0.2.10,0x0050,S_,1,54,54",
    ),
    "nfdump-csv": (
        "ts,td,sa,da,sp,dp,pr,flg,ipkt,ibyt",
        "2026-01-05 10:00:00.500,0.000,198.18.0.N,192.0.2.10,999,80,TCP,......S.,1,40",
    ),
    "wireshark-csv": (
        '"No.","Time","Source","Destination","Protocol","Length","Info"',
        '"N","2026-01-05 10:00:00.5","198.18.0.N","192.0.2.10","TCP","54","999  >  80 [SYN] Seq=0 Len=0"',
    ),
    "cicflowmeter-csv": (
        " Source IP, Source Port, Destination IP, Destination Port, Protocol, Timestamp, Flow Duration,"
        " Total Fwd Packets, Total Backward Packets,Total Length of Fwd Packets, ACK Flag Count, Inbound",
        "198.18.0.N,999,192.0.2.10,80,6,05/01/2026 10:00:00.5,0,1,0,0,1,1",
    ),
    "flow-csv": (
        "Timestamp,Source IP,Source Port,Destination IP,Destination Port,Protocol,Packets,Bytes,TCP Flags",
        f"{START_S}500,198.18.0.N,999,192.0.2.10,80,6,1,40,SYN",
    ),
}


def syn_log(dialect, count=200):
    header, row = SYN_LOGS[dialect]
    return "\n".join([header, *(row.replace(".N", f".{number}") for number in range(count))]) + "\n"


@pytest.mark.slow
@pytest.mark.parametrize("dialect", SYN_LOGS)
def test_a_flood_reads_the_same_in_every_dialect(tmp_path, dialect):
    (tmp_path / "a").write_text(syn_log(dialect))
    reports = []
    (finding,) = floods(tmp_path / "a", on_input=reports.append)
    assert (reports[0].format, reports[0].status) == (dialect, "ok")
    assert (finding.title, finding.to_record()["start"]) == (
        "SYN flood from 200 sources",
        "2026-01-05T10:00:00.500000Z",
    )
    assert (finding.details["bytes"], finding.subject) == (8000, "192.0.2.10")
    assert "dst port 80" in finding.details["bpf"]


@pytest.mark.parametrize("dialect", SYN_LOGS)
def test_a_cut_log_is_partial(tmp_path, dialect):
    (tmp_path / "a").write_text(syn_log(dialect)[:-30])
    flows, report = read_flows(tmp_path / "a")
    assert (flows.height, report.status) == (199, "partial")


@pytest.mark.slow
def test_every_real_log_is_read_in_full(captures):
    logs = [row["path"] for row in rows_of(captures / "labels.csv") if "pcap" not in row["format"]]
    reports = {path: read_flows(captures / path)[1] for path in logs}
    assert len(reports) > 40
    assert {path: report.message for path, report in reports.items() if report.status != "ok"} == {}


def tcp_connections(path):
    flows = read_flows(path)[0].filter(pl.col("protocol") == 6)
    ends = [pl.format("{} {}", f"{side}_ip", f"{side}_port") for side in ("src", "dst")]
    packets = (pl.col("fwd_packets") + pl.col("bwd_packets")).sum()
    return dict(flows.group_by(pl.min_horizontal(ends) + pl.max_horizontal(ends)).agg(packets).rows())


@pytest.mark.parametrize(
    ("log", "capture"),
    [
        ("wikipedia.binetflow", "formats/pairs/wikipedia"),
        ("wikipedia.nfdump.csv", "formats/pairs/wikipedia"),
        ("hancitor_2020-04-15.conn.log", "malware/hancitor_2020-04-15"),
    ],
)
def test_other_tools_count_the_packets_that_the_meter_counts(captures, log, capture):
    assert tcp_connections(captures / f"formats/pairs/{log}.gz") == tcp_connections(captures / f"{capture}.pcap.gz")


def test_one_way_records_are_paired_and_a_packet_list_gives_the_connections(captures):
    pairs = captures / "formats/pairs"
    metered, logged = (read_flows(pairs / f"wikipedia.{name}.gz")[0] for name in ("pcap", "nfdump.csv"))
    assert logged.height == metered.height
    listed, captured = (
        tcp_connections(pairs / "wikipedia.wireshark.csv.gz"),
        tcp_connections(pairs / "wikipedia.pcap.gz"),
    )
    assert listed.keys() == captured.keys()


def test_both_cic_spellings_give_the_same_flows(captures):
    old, new = (
        read_flows(captures / f"formats/pairs/dridex_2015-03-31.cicflowmeter_{name}.csv.gz")[0]
        for name in ("ids2017_header", "v4")
    )
    columns = ["src_ip", "dst_port", "duration_us", "fwd_packets", "bwd_payload_bytes"]
    assert old.select(columns).sort(columns).equals(new.select(columns).sort(columns))


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_our_own_output_reads_back(captures, tmp_path, suffix):
    flows = read_flows(captures / "formats/pairs/wikipedia.pcap.gz")[0]
    getattr(flows, f"write_{suffix}")(tmp_path / "a")
    assert read_flows(tmp_path / "a")[0].drop("ending").equals(flows.drop("ending"))


def test_joined_zeek_logs_may_change_their_fields(tmp_path):
    fields, row = ZEEK_FIELDS.replace(" ", "\t"), SYN_LOGS["zeek-tsv"][1].replace(".N", ".9")
    second = f"#close\tx\n#fields\tuid\t{fields}\nC1\t{row}\n"
    (tmp_path / "a").write_bytes(gzip.compress((syn_log("zeek-tsv", 2) + second).encode()))
    assert read_flows(tmp_path / "a")[0]["src_ip"].sort().to_list() == [
        "198.18.0.0",
        "198.18.0.1",
        "198.18.0.9",
    ]


def test_other_zeek_logs_are_not_taken_for_flows(tmp_path):
    record = {
        "ts": 1,
        "uid": "C1",
        "id.orig_h": "10.0.0.1",
        "id.resp_h": "10.0.0.2",
        "proto": "udp",
        "query": "a.example",
    }
    (tmp_path / "a").write_text(json.dumps(record))
    assert "not conn.log" in read_flows(tmp_path / "a")[1].message


@pytest.mark.slow
@given(
    st.sampled_from(list(SYN_LOGS)),
    st.lists(st.tuples(st.integers(0, 999), st.sampled_from(list('"\\,\t\n\r{:-e9 é\0'))), max_size=4),
)
def test_any_damage_gives_a_report(tmp_path, dialect, changes):
    text = list(syn_log(dialect, 3))
    for at, character in changes:
        text[at % len(text)] = character
    (tmp_path / "a").write_text("".join(text))
    reports = []
    assert floods(tmp_path / "a", on_input=reports.append) == []
    assert (reports[0].status == "ok") == (reports[0].message is None)
