"""What nfdump and Argus print of a capture reads as the capture does."""

import shutil
import subprocess
from contextlib import ExitStack

import pytest

from tests.support import floods, read_flows
from tests.synthetic.captures import START_S
from tests.synthetic.frames import ethernet, ipv4, ipv6, pcap, tcp, udp
from threatsift.errors import InputError
from threatsift.inputs.logs.nfdump.nfcapd import export_flows, is_nfcapd
from threatsift.inputs.streams import Stream
from threatsift.traffic.packets.schema import ACK, RST, SYN

CLIENT, SERVER = "10.0.0.1", "10.0.0.2"
COLUMNS = ["src_ip", "src_port", "dst_ip", "dst_port", "protocol", "fwd_packets", "bwd_packets", "fwd_ip_bytes"]
FRAMES = [
    ethernet(ipv4(tcp(SYN, sport=50_001), 6, CLIENT, SERVER)),
    ethernet(ipv4(tcp(SYN, sport=50_002), 6, CLIENT, SERVER)),
    ethernet(ipv4(tcp(SYN | ACK, sport=80, dport=50_002), 6, SERVER, CLIENT)),
    ethernet(ipv4(udp(sport=50_003), 17, CLIENT, SERVER)),
    ethernet(ipv4(udp(sport=53, dport=50_003), 17, SERVER, CLIENT)),
    ethernet(ipv6(udp(sport=50_004), 17, "2001:db8::1", "2001:db8::2"), 0x86DD),
    ethernet(ipv4(b"\x08\0\0\0\0\1\0\1", 1, CLIENT, SERVER)),
    ethernet(ipv4(b"\0\0\0\0\0\1\0\1", 1, SERVER, CLIENT)),
]
NAMED_HEADER = "firstSeen,duration,proto,srcAddr,srcPort,dstAddr,dstPort,packets,bytes,flows\n"
RA_HEADER = (
    "         StartTime      Flgs  Proto            SrcAddr  Sport   Dir            DstAddr  Dport  TotPkts   TotBytes"
    " State \n"
)


def needs(*programs):
    return pytest.mark.skipif(not all(map(shutil.which, programs)), reason=f"needs {' and '.join(programs)}")


def run(*command):
    return subprocess.run(command, check=True, capture_output=True, env={"TZ": "UTC"}).stdout


def summary(path):
    flows, report = read_flows(path)
    assert report.status == "ok", report.message
    return sorted(flows.select(COLUMNS).rows())


@pytest.fixture
def capture(tmp_path):
    (tmp_path / "capture").write_bytes(pcap(FRAMES, times_s=[START_S + (n + 1) / 100 for n in range(len(FRAMES))]))
    return tmp_path / "capture"


@pytest.fixture
def nfcapd(capture, tmp_path):
    (tmp_path / "flows").mkdir()
    run(shutil.which("nfpcapd"), "-r", capture, "-w", tmp_path / "flows")
    return next((tmp_path / "flows").glob("nfcapd.2*"))


@needs("nfdump", "nfpcapd")
@pytest.mark.parametrize("options", ["-o csv", "-b -o csv", "-o json"])
def test_nfdump_gives_the_flows_of_the_capture(capture, nfcapd, tmp_path, options):
    (tmp_path / "log").write_bytes(run(shutil.which("nfdump"), "-r", nfcapd, *options.split()))
    assert summary(tmp_path / "log") == summary(capture)


def export(data):
    with ExitStack() as resources:
        return b"".join(iter(export_flows(Stream(iter([data])), resources).read, b""))


@needs("nfdump", "nfpcapd")
def test_an_nfcapd_file_gives_the_flows_of_the_capture(capture, nfcapd, tmp_path):
    assert is_nfcapd(nfcapd.read_bytes())
    (tmp_path / "log").write_bytes(export(nfcapd.read_bytes()))
    assert summary(tmp_path / "log") == summary(capture)
    assert read_flows(tmp_path / "log")[0]["start"].equals(read_flows(capture)[0]["start"])


@needs("nfdump", "nfpcapd")
def test_a_cut_nfcapd_file_is_an_error_although_nfdump_exits_with_0(nfcapd):
    with pytest.raises(InputError, match="nfdump could not read"):
        export(nfcapd.read_bytes()[:200])


def test_without_nfdump_the_message_names_it(monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(InputError, match="install nfdump"):
        export(b"\x0c\xa5\x02\x00")


@pytest.mark.parametrize(("asked", "answered", "alerts"), [(40, 44, 1), (60, 60, 1), (52, 52, 0), (41, 40, 0)])
def test_without_flags_sizes_tell_a_syn_flood_from_keep_alives(tmp_path, asked, answered, alerts):
    rows = (
        f"2026-01-05 10:00:00.500,0,6,198.18.0.{n},50000,{SERVER},443,1,{asked},1\n"
        f"2026-01-05 10:00:00.501,0,6,{SERVER},443,198.18.0.{n},50000,1,{answered},1\n"
        for n in range(250)
    )
    (tmp_path / "log").write_text(NAMED_HEADER + "".join(rows))
    assert [finding.title for finding in floods(tmp_path / "log")] == ["SYN flood from 250 sources"] * alerts


def test_a_joined_row_that_begins_with_the_server_is_turned(tmp_path):
    (tmp_path / "log").write_text(
        f"ts,td,sa,da,sp,dp,pr,flg,ipkt,ibyt,opkt,obyt\n{START_S},0,{SERVER},{CLIENT},443,5000,TCP,...A..S.,2,88,1,40\n"
    )
    flows = read_flows(tmp_path / "log")[0].select(*COLUMNS, "fwd_tcp_flags", "bwd_tcp_flags")
    assert flows.rows() == [(CLIENT, 5000, SERVER, 443, 6, 1, 2, 40, SYN, SYN | ACK)]


@pytest.mark.parametrize("ping", ["2048", "8.0"])
def test_pings_come_before_the_replies_of_the_same_second(tmp_path, ping):
    rows = [f"{START_S},0,1,{SERVER},0,{CLIENT},0,1,84,1\n", f"{START_S},0,1,{CLIENT},0,{SERVER},{ping},1,84,1\n"]
    (tmp_path / "log").write_text(NAMED_HEADER + "".join(rows * 2))
    assert summary(tmp_path / "log") == [(CLIENT, 0, SERVER, 0, 1, 1, 1, 84)] * 2


@needs("argus", "ra")
@pytest.mark.parametrize("options", ["-n -u", "-n -u -c ,"])
def test_ra_with_default_columns_gives_the_flows_of_the_capture(capture, tmp_path, options):
    run(shutil.which("argus"), "-F", "/dev/null", "-r", capture, "-w", tmp_path / "argus")
    (tmp_path / "log").write_bytes(run(shutil.which("ra"), "-r", tmp_path / "argus", *options.split()))
    assert summary(tmp_path / "log") == summary(capture)


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        ("udp,  <->,2,CON", (1, 1, 0, 0)),
        ("udp,   ->,2,INT", (2, 0, 0, 0)),
        ("icmp,  <-,1,ECR", (0, 1, 0, 0)),
        ("tcp,   ->,3,REQ", (3, 0, SYN, 0)),
        ("tcp,   ->,2,ACC", (1, 1, SYN, SYN | ACK)),
        ("tcp,   ->,1,ACC", (1, 0, SYN | ACK, 0)),
        ("tcp,   ->,2,RST", (1, 1, SYN, RST | ACK)),
        ("tcp,   ->,3,RST", (2, 1, SYN | RST, SYN | ACK)),
        ("tcp,   ?>,3,RST", (3, 0, RST | ACK, 0)),
        ("tcp,  <?,1,CON", (0, 1, 0, 0x18)),
        ("tcp,   ->,8,FIN", (4, 4, 0x1B, 0x1B)),
    ],
)
def test_arrows_and_states_say_who_sent_what(tmp_path, row, expected):
    (tmp_path / "log").write_text(
        f"StartTime,SrcAddr,Sport,DstAddr,Dport,TotBytes,Proto,Dir,TotPkts,State\n{START_S},{CLIENT},5000,{SERVER},80,500,{row}\n"
    )
    flows = read_flows(tmp_path / "log")[0]
    assert flows.select("fwd_packets", "bwd_packets", "fwd_tcp_flags", "bwd_tcp_flags").rows() == [expected]


def test_what_ra_cut_short_is_not_guessed(tmp_path):
    row = (
        "   08:00:00.019000  e           udp {:>18}.5000      ->        2001:db8::2.161           1         62   INT\n"
    )
    (tmp_path / "log").write_text(RA_HEADER + row.format("2001:db8::1") + row.format("2001:db8:aaaa:bbb*"))
    flows, report = read_flows(tmp_path / "log")
    assert (flows["src_ip"].to_list(), report.status) == (["2001:db8::1"], "partial")
    assert "ra -n -u -c ," in report.message


def test_a_row_without_ports_does_not_hide_an_unreadable_port(tmp_path):
    rows = f"{START_S},0,47,{CLIENT},,{SERVER},,1,84,1\n{START_S},0,17,{CLIENT},5000,{SERVER},netbi*,1,84,1\n"
    (tmp_path / "log").write_text(NAMED_HEADER + rows)
    flows, report = read_flows(tmp_path / "log")
    assert (flows["protocol"].to_list(), report.status) == ([47], "partial")
