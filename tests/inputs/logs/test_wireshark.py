"""Wireshark's packet list, whatever protocols it names."""

import csv
import shutil
import subprocess

import pytest

from tests.support import batches_of, floods
from tests.synthetic.frames import ethernet, ipv4, ipv6, pcap, udp
from threatsift.tables.records import concatenate

VICTIM = "192.0.2.10"


def write_list(path, rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, quoting=csv.QUOTE_ALL)
        writer.writerow(["No.", "Time", "Source", "Destination", "Protocol", "Length", "Info"])
        writer.writerows([number, *row] for number, row in enumerate(rows, 1))
    return path


def fields(path, *names):
    return concatenate([batch.packets for batch in batches_of(path)])[list(names)].tolist()


def arriving(protocol, info, peer="198.51.100.{}", victim=VICTIM):
    return [(f"{n / 1000:.6f}", peer.format(n % 250 + 1), victim, protocol, 749, info) for n in range(2000)]


@pytest.mark.parametrize(
    ("protocol", "reply", "request_", "vector"),
    [
        ("CoAP", "ACK, MID:8583, 2.05 Content", "CON, MID:8583, GET, /.well-known/core", "coap-amplification"),
        ("SIP", "Status: 200 OK (OPTIONS) | ", "Request: OPTIONS sip:a@example.org", "sip-amplification"),
        ("Portmap", "V2 DUMP Reply", "unknown wording", "portmap-amplification"),
        ("RIPv1", "Response", "Request", "rip-amplification"),
        ("Unheard-Of", "level 3 > 2", "hello", "udp"),
    ],
)
def test_replies_are_a_flood_unless_they_were_asked_for(tmp_path, protocol, reply, request_, vector):
    replies = arriving(protocol, reply)
    (finding,) = floods(write_list(tmp_path / "a.csv", replies))
    assert (finding.subject, finding.details["vectors"]) == (VICTIM, [vector])
    asked = [row for each in replies for row in ((each[0], VICTIM, each[1], protocol, 80, request_), each)]
    assert floods(write_list(tmp_path / "a.csv", asked)) == []


def test_ipv6_fragments_are_a_flood(tmp_path):
    rows = arriving("IPv6", "IPv6 fragment (off=1232 more=y ident=0xbb01f9ea nxt=17)", "2001:db8:1::{}", "2001:db8::1")
    assert [each.details["vectors"] for each in floods(write_list(tmp_path / "a.csv", rows))] == [["fragment"]]


def test_a_stream_without_ports_is_no_flood_to_a_closed_port(tmp_path):
    rows = [(f"{n / 1500:.6f}", "198.51.100.1", VICTIM, "MPEG TS", 1358, "video-stream") for n in range(4500)]
    assert floods(write_list(tmp_path / "a.csv", rows)) == []


def test_rows_without_ports_are_completed_from_their_neighbours(tmp_path):
    rows = [
        (0.1, "192.0.2.1", "192.0.2.2", "TCP", 66, "50000 → 1883 [SYN, ECE, CWR, AE] Seq=0 Win=512 Len=0"),
        (0.2, "192.0.2.2", "192.0.2.1", "MQTT", 90, "Connect Ack"),
        (0.3, "192.0.2.3", "192.0.2.1", "IPv4", 1514, "Fragmented IP protocol (proto=UDP 17, off=0, ID=0007)"),
        (0.4, "192.0.2.3", "192.0.2.1", "DNS", 90, "Standard query response 0x0001 A example.org"),
        (0.5, "192.0.2.4", "192.0.2.1", "GTP <ICMP>", 90, "Echo (ping) request  id=0x0001"),
        (0.6, "2001:db8::1", "2001:db8::2", "ICMPv6", 90, "Echo (ping) request id=0x0001"),
        (0.7, "192.0.2.5", "192.0.2.1", "IPv4", 90, "Unassigned (200)"),
    ]
    assert fields(write_list(tmp_path / "a.csv", rows), "protocol", "src_port", "dst_port", "flags") == [
        (6, 50000, 1883, 0xC2),
        (6, 1883, 50000, 0x18),
        (17, 53, 0, 3),
        (17, 53, 0, 3),
        (1, 0, 0, 8),
        (58, 0, 0, 128),
        (200, 0, 0, 3),
    ]


@pytest.mark.skipif(not shutil.which("tshark"), reason="needs tshark")
def test_udp_is_udp_whatever_tshark_calls_it(tmp_path):
    ports = [*range(1, 1100), 1194, 1701, 1812, 1900, 2055, 3478, 5060, 5351, 5353, 5683, 6343, 11211, 27960, 47808]
    frames = [ethernet(ipv4(udp(b"\x41" * 64, port, 50000))) for port in ports]
    frames.append(ethernet(ipv6(b"\x11\0\0\x19\0\0\0\1" + bytes(64), 44), 0x86DD))
    (tmp_path / "a.pcap").write_bytes(pcap(frames, times_s=[1 + n / 7 for n in range(len(frames))]))
    columns = [f"-e_ws.col.{name}" for name in ("Time", "Source", "Destination", "Protocol", "Length", "Info")]
    command = ["tshark", "-n", "-r", tmp_path / "a.pcap", "-Tfields", *columns]
    lines = subprocess.run(command, capture_output=True, check=True, encoding="utf-8").stdout.splitlines()
    rows = [line.split("\t", 5) for line in lines]
    assert len({row[3] for row in rows}) > 30
    assert floods(write_list(tmp_path / "a.csv", rows)) == []  # and every row is understood
    read = fields(tmp_path / "a.csv", "protocol", "src_port")
    rows = [row for row in rows if row[3] != "IPX"]
    assert {row[3] for row, (protocol, _) in zip(rows, read, strict=True) if protocol != 17} == set()
    assert {(17, 53), (17, 123), (17, 5683)} <= set(read)
