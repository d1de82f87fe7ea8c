"""Link layers, tunnels and IP, byte by byte."""

import shutil
import struct
import subprocess

import pytest

from tests.support import read_flows
from tests.synthetic.frames import A4, A6, B4, B6, ethernet, ipv4, ipv6, pcap, tcp, udp

INNER = ipv4(udp())


def outer(body, protocol):
    return ethernet(ipv4(body, protocol, "10.0.0.1", "10.0.0.2"))


def gtp(flags, options=b"", body=INNER, kind=0xFF):
    return udp(struct.pack(">BBHI", flags, kind, len(options + body), 1) + options + body, dport=2152)


WRAPPED = {
    "ethernet with padding": (1, ethernet(INNER) + bytes(6)),
    "qinq": (1, ethernet(b"\0\1\x81\0" + b"\0\2\x08\0" + INNER, 0x88A8)),
    "mpls": (1, ethernet(b"\0\1\0\x40" + b"\0\2\1\x40" + INNER, 0x8847)),
    "mpls pseudowire": (1, ethernet(b"\0\2\1\x40" + bytes(4) + ethernet(INNER), 0x8847)),
    "pppoe": (1, ethernet(b"\x11\0\0\1\0\x2a\0\x21" + INNER, 0x8864)),
    "snap": (1, ethernet(b"\xaa\xaa\3\0\0\0\x08\0" + INNER, 48)),
    "sll": (113, bytes(14) + b"\x08\0" + INNER),
    "sll2": (276, b"\x08\0" + bytes(18) + INNER),
    "raw": (101, INNER),
    "loopback": (0, b"\2\0\0\0" + INNER),
    "gre with key": (1, outer(b"\x20\0\x08\0" + bytes(4) + INNER, 47)),
    "erspan 1": (1, outer(b"\0\0\x88\xbe" + ethernet(INNER), 47)),
    "erspan 2": (1, outer(b"\x10\0\x88\xbe" + bytes(4 + 8) + ethernet(INNER), 47)),
    "erspan 3": (1, outer(b"\x10\0\x22\xeb" + bytes(4 + 11) + b"\1" + bytes(8) + ethernet(INNER), 47)),
    "vxlan": (1, outer(udp(b"\x08" + bytes(7) + ethernet(INNER), dport=4789), 17)),
    "vxlan of linux": (1, outer(udp(b"\x08" + bytes(7) + ethernet(INNER), dport=8472), 17)),
    "gtp-u": (1, outer(gtp(0x30), 17)),
    "gtp-u with a sequence number": (1, outer(gtp(0x32, b"\0\7\0\0"), 17)),
    "gtp-u with extension headers": (1, outer(gtp(0x34, b"\0\0\0\x85" + b"\1\0\x09\xc0" + b"\1\0\1\0"), 17)),
    "geneve": (1, outer(udp(b"\1\0\x65\x58" + bytes(8) + ethernet(INNER), dport=6081), 17)),
    "ip in ip": (1, outer(INNER, 4)),
}
SUMMARY = ("src_ip", "src_port", "dst_ip", "dst_port", "fwd_packets", "fwd_ip_bytes", "fwd_payload_bytes")


@pytest.fixture
def decode(tmp_path):
    def decode(frames, **options):
        (tmp_path / "a").write_bytes(pcap(frames, **options))
        flows, report = read_flows(tmp_path / "a")
        return flows.select(SUMMARY).rows(), report.skipped

    return decode


@pytest.mark.slow
@pytest.mark.parametrize("name", WRAPPED)
def test_the_inner_packet_is_found_and_no_cut_breaks_the_decoder(decode, name):
    link_type, frame = WRAPPED[name]
    assert decode([frame], link_type=link_type) == ([(A4, 1111, B4, 53, 1, 40, 12)], {})
    flows, skipped = decode([frame[:length] for length in range(1, len(frame))], link_type=link_type)
    assert sum(flow[4] for flow in flows) + sum(skipped.values()) == len(frame) - 1


@pytest.mark.skipif(not shutil.which("tshark"), reason="needs tshark")
def test_tshark_finds_the_same_packet_in_the_udp_tunnels(tmp_path):
    frames = [frame for name, (_, frame) in WRAPPED.items() if name.startswith(("vxlan", "gtp"))]
    (tmp_path / "a").write_bytes(pcap(frames))
    command = ["tshark", "-nr", tmp_path / "a", "-Tfields", "-Eoccurrence=l", "-eip.dst", "-eudp.dstport", "-eip.len"]
    command.append("-dudp.port==8472,vxlan")
    assert subprocess.run(command, capture_output=True, check=True, text=True).stdout == f"{B4}\t53\t40\n" * 5


@pytest.mark.parametrize(
    "datagram",
    [gtp(0x30, kind=1), gtp(0x34, b"\0\0\0\x85" + bytes(4)), gtp(0x34, b"\0\0\0\x85\xff\0\0\0")],
    ids=["signalling", "empty extension", "overlong extension"],
)
def test_gtp_without_a_packet_stays_the_outer_packet(decode, datagram):
    assert decode([outer(datagram, 17)])[0][0][:4] == ("10.0.0.1", 1111, "10.0.0.2", 2152)


def test_a_tunnelled_packet_that_was_split_counts_once_and_hides_no_more_fragments(decode):
    whole, ends = gtp(0x30, body=ipv4(udp(bytes(1472)))), ("10.0.0.1", "10.0.0.2")
    first, rest = ipv4(whole[:1480], 17, *ends, 0x2000), ipv4(whole[1480:], 17, *ends, 185)
    flows, skipped = decode([first, rest, rest], link_type=101)
    assert sorted(flow[2:6] for flow in flows) == [("10.0.0.2", 2152, 1, 56), (B4, 53, 1, 1500)]
    assert skipped == {"second fragment of a tunnelled packet": 1}


def test_lengths_come_from_headers(decode):
    assert decode([ethernet(ipv4(tcp(0x10, bytes(1000)), 6))], snap=54)[0] == [(A4, 1111, B4, 80, 1, 1040, 1000)]


def test_segmentation_offload_leaves_the_length_to_the_frame(decode):
    packet = ipv4(tcp(0x10, bytes(1000)), 6)
    assert decode([ethernet(packet[:2] + b"\0\0" + packet[4:])], snap=54)[0][0][5:] == (1040, 1000)


def test_ipv6_extension_headers_and_fragments(decode):
    first = ipv6(b"\x2c\0" + bytes(6) + struct.pack(">BBHI", 17, 0, 1, 9) + udp(bytes(16)), 0)
    later = ipv6(struct.pack(">BBHI", 17, 0, 24, 9) + bytes(10), 44)
    assert decode([first, later], link_type=101)[0] == [(A6, 1111, B6, 53, 2, 138, 26)]


def test_later_fragments_join_their_flow_or_stand_without_ports(decode):
    first, later = ipv4(udp(bytes(16)), fragment=0x2000), ipv4(bytes(10), fragment=3)
    assert decode([first, later], link_type=101)[0] == [(A4, 1111, B4, 53, 2, 74, 26)]
    assert decode([later], link_type=101)[0] == [(A4, 0, B4, 0, 1, 30, 10)]


def test_junk_sent_to_a_tunnel_port_stays_the_outer_packet(decode):
    assert decode([outer(udp(b"\xff" * 64, dport=4789), 17)])[0][0][:4] == (
        "10.0.0.1",
        1111,
        "10.0.0.2",
        4789,
    )


def test_what_is_not_decoded_is_counted_by_reason(decode):
    frames = [
        ethernet(bytes(28), 0x0806),
        ethernet(b"", 0x888E),
        ethernet(INNER[:10]),
        ethernet(b"\x41" + INNER[1:]),
    ]
    assert decode(frames)[1] == {
        "not IP": 2,
        "cut before the end of the IP header": 1,
        "malformed IP header": 1,
    }
    assert decode(frames, link_type=127)[1] == {"unsupported link type 127": 4}
