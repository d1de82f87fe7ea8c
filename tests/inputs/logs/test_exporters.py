"""One connection, as the clouds, goflow2 and Suricata's `netflow` events write it."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import floods, read_flows, scanned
from tests.synthetic.captures import START_S

CLIENT, SERVER = "10.0.0.1", "192.0.2.10"
START, END = "2026-01-05T10:00:00Z", "2026-01-05T10:00:02Z"
# The server's side comes first, as it may in any of these logs.
SIDES = [(SERVER, CLIENT, 443, 50_000, 4, 900), (CLIENT, SERVER, 50_000, 443, 5, 600)]
AWS_HEADER = "version account-id interface-id srcaddr dstaddr srcport dstport protocol packets bytes start end action"
AWS_HEADER += " log-status\n"


def lines(record, sides=SIDES):
    records = (record(*side) for side in sides)
    return "".join((each if isinstance(each, str) else json.dumps(each)) + "\n" for each in records)


def aws(src, dst, sport, dport, packets, size, interface="eni-0a1b2c3d"):
    return (
        f"2 000011112222 {interface} {src} {dst} {sport} {dport} 6 {packets} {size} {START_S} {START_S + 2} ACCEPT OK"
    )


def gcp(src, dst, sport, dport, packets, size, reporter="SRC"):
    connection = {"src_ip": src, "dest_ip": dst, "src_port": sport, "dest_port": dport, "protocol": 6}
    counts = {"packets_sent": str(packets), "bytes_sent": str(size)}
    return {
        "jsonPayload": {"connection": connection, "start_time": START, "end_time": END, "reporter": reporter} | counts
    }


def goflow2(src, dst, sport, dport, packets, size):
    times = {"time_flow_start_ns": START_S * 10**9, "time_flow_end_ns": (START_S + 2) * 10**9}
    ends = {"src_addr": src, "dst_addr": dst, "src_port": sport, "dst_port": dport, "proto": "TCP"}
    return {"type": "IPFIX", "packets": packets, "bytes": size, "tcp_flags": 27} | times | ends


def goflow2_v1(src, dst, sport, dport, packets, size):
    times = {"TimeFlowStart": START_S, "TimeFlowEnd": START_S + 2, "TimeFlowStartMs": 0, "TimeFlowEndMs": 0}
    ends = {"SrcAddr": src, "DstAddr": dst, "SrcPort": sport, "DstPort": dport, "Proto": 6}
    return {"Type": "SFLOW_5", "Packets": packets, "Bytes": size + 14 * packets, "TCPFlags": 27} | times | ends


def eve(event, src, dst, sport, dport, **measures):
    ends = {"src_ip": src, "dest_ip": dst, "src_port": sport, "dest_port": dport, "proto": "TCP"}
    return {"timestamp": END, "flow_id": 7, "event_type": event, event: {"start": START, "end": END} | measures} | ends


def netflow(src, dst, sport, dport, packets, size):
    return eve("netflow", src, dst, sport, dport, pkts=packets, bytes=size + 14 * packets)


def nsg(*tuples):
    return {"properties": {"Version": 2, "flows": [{"rule": "a", "flows": [{"flowTuples": tuples}]}]}}


def vnet(*tuples):
    return {"flowRecords": {"flows": [{"aclID": "a", "flowGroups": [{"rule": "a", "flowTuples": tuples}]}]}}


ENDS = f"{CLIENT},{SERVER},50000,443"
NSG = [nsg(f"{START_S},{ENDS},T,O,A,B,,,,"), nsg(f"{START_S + 2},{ENDS},T,O,A,E,5,670,4,956")]
VNET = [vnet(f"{START_S}000,{ENDS},6,O,B,NX,0,0,0,0", f"{START_S + 2}000,{ENDS},6,O,E,NX,5,670,4,956")]
FLOW = eve("flow", *SIDES[1][:4], pkts_toserver=5, pkts_toclient=4, bytes_toserver=670, bytes_toclient=956)
LOGS = {
    "aws-vpc: S3": AWS_HEADER + lines(aws),
    "aws-vpc: CloudWatch": lines(lambda *side: f"{START} {aws(*side)}"),
    "aws-vpc: another order": lines(
        lambda line: " ".join(line.split()[::-1]), [[AWS_HEADER], *([aws(*s)] for s in SIDES)]
    ),
    "aws-vpc: both ends": AWS_HEADER + lines(aws) + lines(lambda *side: aws(*side, "eni-99999999")),
    "aws-vpc: idle": AWS_HEADER + f"2 1 eni-1 - - - - - - - {START_S} {START_S} - NODATA\n" + lines(aws),
    "aws-vpc: Splunk": lines(lambda *side: {"preview": False, "result": {"_raw": aws(*side)}}),
    "gcp-vpc: sink": lines(gcp),
    "gcp-vpc: gcloud": json.dumps([gcp(*side) for side in SIDES], indent=2),
    "gcp-vpc: both ends": lines(gcp) + lines(lambda *side: gcp(*side, "DEST")),
    "azure-flow-log: NSG": json.dumps({"records": NSG}),
    "azure-flow-log: VNet": json.dumps({"records": VNET}, indent=2),
    "azure-flow-log: a record a line": lines(dict, [[record] for record in NSG]),
    "azure-flow-log: an array": json.dumps(NSG),
    "goflow2-json: 2": lines(goflow2),
    "goflow2-json: 1": lines(goflow2_v1),
    "suricata-eve: netflow": lines(netflow),
    "suricata-eve: netflow and flow": lines(netflow) + json.dumps(FLOW) + "\n",
}


def read(tmp_path, text):
    (tmp_path / "log").write_text(text)
    return read_flows(tmp_path / "log")


@pytest.mark.slow
@pytest.mark.parametrize("name", LOGS)
def test_a_connection_is_one_flow_from_its_client(tmp_path, name):
    flows, report = read(tmp_path, LOGS[name])
    assert (report.format, report.status) == (name.partition(":")[0], "ok")
    unit = "payload" if name.startswith("gcp") else "ip"
    flows = flows.select("start", "duration_us", "src_ip", "dst_port", "^(fwd|bwd)_packets$", f"^.*_{unit}_bytes$")
    ((start, *rest),) = flows.rows()
    assert (start.timestamp(), *rest) == (START_S, 2_000_000, CLIENT, 443, 5, 4, 600, 900)


@pytest.mark.slow
@pytest.mark.parametrize("name", LOGS)
def test_a_cut_log_is_not_ok(tmp_path, name):
    assert read(tmp_path, LOGS[name][:-25])[1].status != "ok"


def test_an_azure_log_cut_between_records_is_partial(tmp_path):
    assert read(tmp_path, LOGS["azure-flow-log: NSG"][:-2])[1].status == "partial"


def test_a_damaged_azure_tuple_is_counted(tmp_path):
    flows, report = read(tmp_path, json.dumps({"records": [*NSG, nsg("1,2\n3")]}))
    assert (flows.height, report.status) == (1, "partial")


@pytest.mark.parametrize("flow_at", [0, 2])
def test_flow_and_netflow_count_once_across_blocks(tmp_path, monkeypatch, flow_at):
    events = lines(netflow).splitlines(keepends=True)
    events.insert(flow_at, json.dumps(FLOW) + "\n")
    blocks = [event.encode() for event in (events[0], "".join(events[1:]))]
    monkeypatch.setattr("threatsift.inputs.tables.json_lines.read_line_blocks", lambda *_: iter(blocks))
    assert read(tmp_path, "".join(events))[0].select("fwd_packets", "bwd_packets").rows() == [(5, 4)]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("client", "server", "alerts"),
    [("5 612 3", "4 900 19", 0), ("9 2000 2", "8 9000 18", 0), ("1 60 2", "1 60 18", 1), ("3 180 2", "3 180 18", 1)],
)
def test_aws_flags_without_ack_still_tell_connections_from_attempts(tmp_path, client, server, alerts):
    at = START_S + 1
    rows = (
        f"{at} 6 198.18.0.{n} {SERVER} 50000 443 {client}\n{at} 6 {SERVER} 198.18.0.{n} 443 50000 {server}\n"
        for n in range(250)
    )
    (tmp_path / "log").write_text(
        "start protocol srcaddr dstaddr srcport dstport packets bytes tcp-flags\n" + "".join(rows)
    )
    assert len(floods(tmp_path / "log")) == alerts


@pytest.mark.slow
@pytest.mark.parametrize(
    ("rest", "alerts"),
    [("T,I,D,B,,,,", 1), ("6,I,D,NX,0,0,0,0", 1), ("T,I,A,E,1,54,1,58", 1), ("T,I,A,E,5,670,4,956", 0), ("T,I,A", 0)],
)
def test_azure_floods_are_denied_or_unfinished_flows(tmp_path, rest, alerts):
    tuples = (f"{START_S + 1},198.18.0.{n},{SERVER},50000,443,{rest}" for n in range(250))
    (tmp_path / "log").write_text(json.dumps({"records": [nsg(*tuples)]}))
    assert len(floods(tmp_path / "log")) == alerts


def test_a_custom_aws_format_without_its_header_is_not_guessed(tmp_path):
    report = read(tmp_path, lines(lambda *side: "vpc-1 " + aws(*side)))[1]
    assert "names its fields" in report.message


@pytest.mark.slow
@given(
    st.sampled_from(list(LOGS)),
    st.lists(st.tuples(st.integers(0, 999), st.sampled_from(list('"\\, \n{}[]:-e9é'))), max_size=4),
)
def test_any_damage_gives_a_report(tmp_path, name, changes):
    text = list(LOGS[name])
    for at, character in changes:
        text[at % len(text)] = character
    report = read(tmp_path, "".join(text))[1]
    assert report.status == "ok" or report.message


@pytest.mark.parametrize("header", [AWS_HEADER, ""])
@pytest.mark.parametrize(("kinds", "status"), [("NODATA NODATA", "ok"), ("NODATA SKIPDATA", "error")])
def test_an_idle_interface_is_a_complete_answer(header, kinds, status):
    rows = (f"2 123456789012 eni-1a2b3c4d - - - - - - - {START_S} {START_S + 60} - {kind}\n" for kind in kinds.split())
    findings, (report,) = scanned((header + "".join(rows)).encode())
    assert (findings, report.format, report.status, report.records, report.judged) == ([], "aws-vpc", status, 2, 0)


def test_intervals_that_aws_skipped_make_the_log_partial(tmp_path):
    skipped = f"2 123456789012 eni-1a2b3c4d - - - - - - - {START_S} {START_S + 60} - SKIPDATA\n"
    flows, report = read(tmp_path, lines(aws) + skipped)
    assert (flows.height, report.status) == (1, "partial")
    assert "SKIPDATA" in report.message


@pytest.mark.parametrize(("own", "src"), [("10.0.1.137", "10.0.1.137"), ("-", "10.0.1.10")])
def test_aws_flows_have_the_packets_own_addresses(tmp_path, own, src):
    header = "start srcaddr dstaddr srcport dstport protocol packets pkt-srcaddr\n"
    assert read(tmp_path, f"{header}{START_S} 10.0.1.10 {SERVER} 50000 443 6 3 {own}\n")[0]["src_ip"].item() == src
