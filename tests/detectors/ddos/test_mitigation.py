"""A flood's rules pass the real parsers, and drop what the finding says. No rule is loaded or announced."""

import ipaddress
import operator
import os
import re
import shutil
import subprocess
from functools import cache

import numpy as np
import pytest

from tests.detectors.ddos.test_detector import ATTACKS, REAL, detect, packets_of
from tests.support import ROOT, floods, read_flows, run
from tests.synthetic import scenarios as make
from tests.synthetic.captures import ICMP, UDP, write_pcap
from threatsift.tables.records import concatenate, select
from threatsift.traffic.addresses import split_address
from threatsift.traffic.packets.schema import ICMPV6, LATER_FRAGMENT

FLOODS = ATTACKS | {
    "carpet": make.amplification(53, hosts=256, rate=10_000),
    "icmp errors": make.flood(protocol=ICMP, flags=3, size=84),
    "many protocols": make.flood(protocol=np.arange(9000) % 40 + 140, size=600),
    "three sources": make.flood(sources=3),
    "varied lengths": make.flood(protocol=UDP, dport=None, size=np.arange(9000) % 300 + 600),
}
NEIGHBOUR = """neighbor 127.0.0.2 {{ router-id 127.0.0.1; local-address 127.0.0.1; local-as 65000; peer-as 65000;
passive true; family {{ ipv4 flow; ipv6 flow; ipv4 unicast; ipv6 unicast; }}
flow {{
{}
}}
}}
"""
COMPARISONS = {"=": operator.eq, ">=": operator.ge, "<=": operator.le}
NUMBERS = {"icmp": 1, "tcp": 6, "udp": 17, "syn": 2, "rst": 4, "ack": 16}
FIELDS = {"protocol": "protocol", "next-header": "protocol", "source-port": "src_port", "destination-port": "dst_port"}
FIELDS |= {"icmp-type": "flags", "packet-length": "ip_bytes"}


def dropped(routes, packets):
    """Apply the text of the routes to each packet, as a router would."""

    def holds(name, term):
        if name in ("source", "destination"):
            network, side = ipaddress.ip_network(term), "src" if name == "source" else "dst"
            (high, low), (last_high, last_low) = split_address(network[0]), split_address(network[-1])
            highs, lows = packets[f"{side}_high"], packets[f"{side}_low"]
            return (highs >= high) & (highs <= last_high) & (lows >= low) & (lows <= last_low)
        if name == "fragment":
            return packets["fragment"] == LATER_FRAGMENT
        if name == "tcp-flags":
            return (packets["flags"] & NUMBERS[term.lstrip("!")] == 0) == term.startswith("!")
        sign, value = re.fullmatch(r"([<>=]*)(\w+)", term).groups()
        return COMPARISONS[sign or "="](packets[FIELDS[name]], NUMBERS.get(value) or int(value))

    def meets(name, *choices):
        terms = (choice.split("&") for choice in choices if choice not in "[]")
        return np.any([np.all([holds(name, term) for term in each], axis=0) for each in terms], axis=0)

    matches = (match.split(";") for match in re.findall(r"match \{ (.*?); \}", routes))
    return np.any([np.all([meets(*part.split()) for part in match], axis=0) for match in matches], axis=0).mean()


def as_ipv6(packets):
    packets = select(packets, np.ones(len(packets), bool))
    for side in ("src", "dst"):
        packets[f"{side}_high"] = 0x2001_0DB8 << 32 | packets[f"{side}_low"] >> 8 & 0xFFFFFF
        packets[f"{side}_low"] &= 0xFF
    is_icmp = packets["protocol"] == ICMP
    packets["protocol"][is_icmp], packets["flags"][is_icmp & (packets["flags"] == 8)] = ICMPV6, 128
    return packets


@pytest.fixture(scope="module")
def found(tmp_path_factory):
    """The packets of a flood, and its finding's details from IPv4, IPv6 or a flow log."""

    @cache
    def found(name, form):
        path = write_pcap(tmp_path_factory.mktemp("flood") / "a.pcap", FLOODS[name])
        packets = as_ipv6(packets_of(path)) if form == "IPv6" else packets_of(path)
        if form == "log":
            read_flows(path)[0].write_parquet(path.with_suffix(".parquet"))
        (finding,) = floods(path.with_suffix(".parquet")) if form == "log" else detect(packets).finish()
        return packets, finding.details

    return found


CASES = [(name, form) for name in FLOODS for form in ("IPv4", "IPv6")]
CASES += [(name, "log") for name in ("syn", "icmp", "ntp-amplification")]


@pytest.mark.slow
@pytest.mark.parametrize(("name", "form"), CASES)
def test_the_rule_drops_the_attack(found, name, form):
    packets, details = found(name, form)
    assert dropped(details["flowspec"], packets) == details["rule_attack_share"] == 1
    assert details["rule_usual_share"] is details["rule_usual_connections_share"] is None


@pytest.mark.skipif(not shutil.which("exabgp"), reason="needs exabgp")
@pytest.mark.slow
def test_exabgp_reads_every_route(found, tmp_path):
    def parsed(routes):
        static = "static {\n" + "\n".join({found(*case)[1].get("blackhole", "") for case in CASES}) + "\n}\nflow {"
        (tmp_path / "conf").write_text(NEIGHBOUR.format("\n".join(routes)).replace("flow {", static))
        quiet = {"exabgp_tcp_bind": "", "exabgp_api_cli": "false"}
        command = ["exabgp", "--validate", tmp_path / "conf"]
        result = subprocess.run(command, env=os.environ | quiet, capture_output=True, text=True, timeout=60)
        return result.stdout + result.stderr

    routes = {route for case in CASES for route in found(*case)[1]["flowspec"].splitlines()}
    assert "successfully" in (output := parsed(routes)), output
    assert "successfully" not in parsed([route.replace("syn", "sin") for route in routes])


@pytest.mark.skipif(not shutil.which("nft") or os.geteuid(), reason="needs nft, which checks only as root")
def test_nft_reads_every_table(found):
    def check(tables):
        return subprocess.run(["nft", "-c", "-f", "-"], input=tables, capture_output=True, text=True)

    tables = "\n".join(found(*case)[1]["nftables"] for case in CASES)
    assert (result := check(tables)).returncode == 0, result.stderr
    assert check(tables.replace("syn", "sin")).returncode


@pytest.mark.parametrize(
    ("name", "form", "rule"),
    [
        ("syn", "IPv4", "tcp dport 443 tcp flags & (syn|ack|rst) == syn meta length 40 counter"),
        ("syn", "log", "tcp dport 443 tcp flags & (syn|ack|rst) == syn counter"),
        ("ntp-amplification", "IPv6", "udp sport 123 udp dport 1024-65535 meta length 468 counter"),
        ("fragment", "IPv4", "meta l4proto 17 meta length 1500 ip frag-off & 0x1fff != 0 counter"),
        ("icmp errors", "IPv6", "icmpv6 type { 0-1, 3-127, 129, 138-255 } meta length 84 counter"),
        ("carpet", "IPv4", "ip daddr 192.0.2.0/24 udp sport 53 "),
        ("three sources", "IPv4", "ip saddr { "),
        ("varied lengths", "IPv4", "meta length 576-959 counter"),
    ],
)
def test_the_rule_is_narrow(found, name, form, rule):
    assert rule in found(name, form)[1]["nftables"]


@pytest.mark.parametrize("size", [40, 44])
def test_the_cost_to_usual_traffic_is_measured(tmp_path, size):
    usual = make.inbound(make.web_server(rate=100, seconds=30))
    before = packets_of(write_pcap(tmp_path / "usual.pcap", usual))
    before["ip_bytes"][before["flags"] == 2] = 40
    attack = packets_of(write_pcap(tmp_path / "flood.pcap", make.flood(start=32, size=size)))
    (finding,) = detect(concatenate([before, attack])).finish()
    truth = dropped(finding.details["flowspec"], before)
    assert truth > 0.1 if size == 40 else truth == 0
    assert finding.details["rule_usual_share"] == pytest.approx(truth, abs=0.04)
    assert finding.details["rule_usual_connections_share"] == (size == 40)


def test_an_earlier_flood_is_not_usual_traffic(tmp_path):
    path = write_pcap(tmp_path / "a.pcap", make.flood(start=0), make.flood(start=150, seed=2))
    assert [finding.details["rule_usual_share"] for finding in floods(path)] == [None, None]


@pytest.mark.parametrize("name", REAL)
def test_the_rule_drops_a_real_flood(captures, name):
    packets = packets_of(captures / "ddos" / f"{name}.pcap.gz")
    (finding,) = detect(packets).finish()
    count = dropped(finding.details["flowspec"], packets) * len(packets)
    assert finding.details["rule_attack_share"] >= 0.97
    assert count >= 0.95 * finding.details["packets"]


@pytest.mark.slow
def test_the_report_shows_the_rules():
    page = run("scan", ROOT / "examples/flood.pcap.gz", "--detector", "ddos", "--format", "html").stdout
    assert "then { discard; }" in page and "counter drop" in page and "drops 100% of the attack and 0%" in page
