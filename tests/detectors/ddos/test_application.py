"""Request floods, slow attacks and random subdomains, beside the busy traffic that resembles each."""

import hashlib
import json
from datetime import UTC, datetime

import pytest

from tests.detectors.probe.traffic import OUTSIDER, SERVER, START, conn, record, scattered, session, written
from tests.support import batches_of, findings_among, floods, scanned, watch_records
from tests.synthetic.frames import ethernet, ipv4, pcap, tcp
from threatsift.detectors.interface import Context
from threatsift.detectors.registry import create_detector
from threatsift.engine.preparing import add_role_columns, add_source
from threatsift.models.folder import load_model
from threatsift.records.state import State

ASSETS = ["/", *(f"/static/{n}.js" for n in range(12))]


def label(number, length=12):
    return hashlib.sha256(str(number).encode()).hexdigest()[:length]


def hit(second, client, uri="/", status=200, method="GET", agent="Mozilla/5.0"):
    return second, client, method, uri, status, agent


def access_log(folder, hits):
    (path := folder / "access.log").write_text(
        "".join(
            f"shop.example:443 {client} - - [{datetime.fromtimestamp(START + second, UTC):%d/%b/%Y:%H:%M:%S %z}] "
            f'"{method} {uri} HTTP/1.1" {status} 512 "-" "{agent}"\n'
            for second, client, method, uri, status, agent in sorted(hits)
        )
    )
    return path


def lookup(second, client, name, code):
    return record("dns", second, client, SERVER, 53, proto="udp", query=name, qtype=1, rcode=code)


def vectors(findings):
    return [(each.subject, *each.details["vectors"], each.details["sources"]) for each in findings]


def disguised(client, seconds):
    return [hit(n / 6, client, f"/?{label(n)}={n}", agent=f"Browser/{label(n, 1)}") for n in range(6 * seconds)]


QUIET = [hit(n - 200, scattered(n), ASSETS[n % 13]) for n in range(200)]
ONE_SOURCE = [hit(n / 20, OUTSIDER) for n in range(600)]
BOTNET = [hit(n / 300, scattered(n % 200), f"/?{label(n)}") for n in range(9000)]
ATTACKS = {
    "one page": (ONE_SOURCE, "http-requests", 1),
    "past the cache": ([hit(n / 80, OUTSIDER, f"/search?q={n}") for n in range(2400)], "http-requests", 1),
    "posts": ([hit(n / 80, OUTSIDER, "/cart", method="POST") for n in range(2400)], "http-requests", 1),
    "random paths": ([hit(n / 300, OUTSIDER, f"/{label(n)}", 404) for n in range(9000)], "http-requests", 1),
    "a botnet": (BOTNET, "http-requests", 200),
    "in disguise": (disguised(OUTSIDER, 120), "http-requests", 1),
    "timeouts": ([hit(n / 10, OUTSIDER, status=408) for n in range(300)], "slow-requests", 1),
}
CROWD = [hit(n / 50, scattered(n), uri) for n in range(1500) for uri in ASSETS]
ORDINARY = {
    "a flash crowd": QUIET + CROWD,
    "a crowd that polls": QUIET + CROWD[:2600] + [hit(5 + n / 300, scattered(n % 200), "/score") for n in range(9000)],
    "steady polling": [hit(n / 150, scattered(n % 100), "/score") for n in range(15_000)],
    "a crawler": QUIET + [hit(n / 40, OUTSIDER, f"/article/{n}") for n in range(2400)],
    "a crawler of one script": QUIET + [hit(n / 20, OUTSIDER, f"/index.php?id={n}") for n in range(1200)],
    "a download in pieces": [hit(n / 20, OUTSIDER, "/film.mp4", 206) for n in range(600)],
    "a client of an API": [hit(n / 20, OUTSIDER, "/_bulk", method="POST") for n in range(600)],
    "a load balancer before a tracking pixel": disguised("10.0.0.2", 120),
    "a short burst through a gateway": disguised(OUTSIDER, 40),
    "a monitor": [hit(n / 6, OUTSIDER, "/health") for n in range(12_000)],
    "unused connections": [hit(n / 10, scattered(n), status=408) for n in range(300)],
}


@pytest.mark.slow
@pytest.mark.parametrize("name", ATTACKS)
def test_a_flood_in_an_access_log(tmp_path, name):
    hits, vector, sources = ATTACKS[name]
    assert vectors(floods(access_log(tmp_path, QUIET + hits))) == [("shop.example", vector, sources)]


@pytest.mark.slow
@pytest.mark.parametrize("name", ORDINARY)
def test_a_busy_site_is_no_flood(tmp_path, name):
    assert floods(access_log(tmp_path, ORDINARY[name])) == []


def test_zeek_shows_a_request_flood_once_and_an_https_flood_by_its_connections(tmp_path):
    def connections(port, size):
        shapes = ({**session(300, size(n), 0.1), "orig_pkts": 7} for n in range(1800))
        return [conn(n / 60, OUTSIDER, SERVER, port, shape) for n, shape in enumerate(shapes)]

    requests = [
        record("http", n / 60, OUTSIDER, SERVER, 80, method="GET", host="a.example", uri="/") for n in range(1800)
    ]
    found = floods(written(tmp_path, connections(80, lambda n: 900) + requests))
    assert vectors(found) == [("a.example", "http-requests", 1)]
    assert vectors(floods(written(tmp_path, connections(443, lambda n: 9000)))) == [(SERVER, "web-connections", 1)]
    assert floods(written(tmp_path, connections(443, lambda n: 9000 + 37 * n))) == []


def test_an_inside_host_that_floods_a_site_is_the_host_unless_the_log_is_the_sites_own(tmp_path):
    shape = {"method": "GET", "host": "a.example", "uri": "/"}
    (found,) = floods(
        written(tmp_path, [record("http", n / 60, "10.0.0.5", OUTSIDER, 80, **shape) for n in range(1800)])
    )
    assert (found.kind, found.host, found.peer) == ("flooding", "10.0.0.5", "a.example")
    (found,) = floods(access_log(tmp_path, [hit(n / 20, "10.0.0.5") for n in range(600)]))
    assert found.kind == "flood"


def test_zeek_shows_slow_connections(tmp_path):
    held = [conn(n / 50, scattered(n), SERVER, 80, session(290, 0, 120)) for n in range(150)]
    assert vectors(floods(written(tmp_path, held))) == [(SERVER, "slow-requests", 150)]
    kept_alive = [conn(n / 50, scattered(n), SERVER, 80, session(290, 700, 120)) for n in range(150)]
    assert floods(written(tmp_path, kept_alive)) == []


def conversations(folder, port, turns):
    """Sixty connections, in which each turn is a second, whether the client speaks, a sequence number and a size."""
    client, server, timed = bytes([203, 0, 113, 9]), bytes([10, 0, 9, 9]), []
    for second, is_client, sequence, size in turns:
        for own in range(40_000, 40_060):
            ports, ends = ((own, port), (client, server)) if is_client else ((port, own), (server, client))
            timed.append((START + second, ethernet(ipv4(tcp(16, b"\x17" * size, *ports, sequence), 6, *ends))))
    timed.sort()
    (path := folder / "web.pcap").write_bytes(pcap([frame for _, frame in timed], times_s=[time for time, _ in timed]))
    return path


HANDSHAKE = [(0, True, 1, 500), (0, False, 1, 1400)]
TRICKLE = [(10 * n, True, 600 + 30 * n, 30) for n in range(1, 6)]
ACKS = [(10 * n, False, 1, 0) for n in range(6)]


@pytest.mark.parametrize(
    ("port", "turns", "is_slow"),
    [
        (80, TRICKLE + ACKS, True),
        (443, HANDSHAKE + TRICKLE + ACKS + [(60, False, 1401, 200)], True),
        (443, HANDSHAKE + TRICKLE + [(10 * n + 1, False, 1400 + 30 * n, 30) for n in range(1, 6)], False),  # pings
        (80, [(0, True, 1, 300), *ACKS, (50, False, 1, 200)], False),  # long polls
        (80, [(10 * n, True, 1, 300) for n in range(6)] + ACKS[:1], False),  # retransmissions
        # The client's direction alone.
        (80, TRICKLE, True),
        (80, TRICKLE + [(10 * n + 1, True, 630 + 30 * n, 0) for n in range(1, 6)], False),
        (80, [(10 * n, True, 300 * n, 300) for n in range(6)], False),
    ],
)
def test_slow_requests_in_packets(tmp_path, port, turns, is_slow):
    assert vectors(floods(conversations(tmp_path, port, turns))) == [(SERVER, "slow-requests", 1)] * is_slow


def test_a_sample_of_packets_cannot_show_that_answers_are_missing(tmp_path):
    assert floods(conversations(tmp_path, 80, TRICKLE), sampling=10) == []


def test_the_visitors_of_a_listed_site_are_not_reported(tmp_path):
    (listed := tmp_path / "list.txt").write_text("shop.example\n")
    assert scanned(access_log(tmp_path, [hit(0, "93.184.216.34")]), intel=[listed])[0] == []


def test_random_subdomains_are_a_flood_and_no_tunnel(tmp_path):
    path = written(tmp_path, [lookup(n / 100, "10.0.0.5", f"{label(n, 30)}.victim-shop.com", 3) for n in range(3000)])
    assert [each.verdict for each in scanned(path, detectors=["dns"])[0]] == ["tunnel"]
    assert [(each.subject, each.verdict) for each in scanned(path)[0]] == [("victim-shop.com", "flood")]


@pytest.mark.parametrize(
    ("name", "code"),
    [
        (lambda n: f"{scattered(n)}.zen.spamhaus.org", 3),
        (lambda n: "missing.example.com", 3),
        (lambda n: f"{label(n)}.cloudfront.net", 0),
        (lambda n: f"{label(n)}.co.uk", 3),
    ],
)
def test_a_busy_resolver_is_no_flood(tmp_path, name, code):
    assert floods(written(tmp_path, [lookup(n / 100, "10.0.0.5", name(n), code) for n in range(3000)])) == []


def test_the_rule_drops_the_sources_of_both_families(tmp_path):
    (found,) = floods(access_log(tmp_path, ONE_SOURCE + [hit(n / 20, "2001:db8::9") for n in range(600)]))
    for source in (f"ip saddr {OUTSIDER}", "ip6 saddr 2001:db8::9"):
        assert f"{source} tcp dport {{ 80, 443 }} counter drop" in found.details["nftables"]


@pytest.mark.parametrize("proxy", ["162.158.4.1", "2606:4700::1", "10.0.0.2", "127.0.0.1"])
def test_the_rule_spares_a_proxy(tmp_path, proxy):
    relayed = [hit(n / 20, proxy) for n in range(600)]
    (alone,) = floods(access_log(tmp_path, relayed))
    assert "nftables" not in alone.details and alone.reasons[-1].startswith("no rule drops 1 source")
    (mixed,) = floods(access_log(tmp_path, ONE_SOURCE + relayed))
    assert f"ip saddr {OUTSIDER} tcp" in mixed.details["nftables"] and proxy not in mixed.details["nftables"]


def judge_live(detector, path, now_s):
    for batch in batches_of(path) if path else ():
        detector.update(add_role_columns(add_source(batch, 0), ()))
    return detector.advance((START + now_s) * 1_000_000)


def live_detector():
    return create_detector(load_model("ddos-window"), Context(is_live=True))


@pytest.mark.slow
def test_a_live_flood_grows_under_one_id_and_is_forgotten_when_it_is_over(tmp_path):
    detector, found = live_detector(), []
    for minute in range(15):
        hits = [hit(60 * minute + n / 10, OUTSIDER) for n in range(600)] if minute < 9 else []
        found += judge_live(detector, hits and access_log(tmp_path, hits), 60 * minute + 60)
    assert [each.details["requests"] for each in found] == [*range(600, 5401, 600), 5400, 5400]
    assert len({each.id for each in found}) == 1
    assert detector.finish() == []
    assert not detector.snapshot().parts["application"].tables


def test_a_flood_keeps_its_id_across_a_restart_when_late_records_move_its_start(tmp_path):
    detector, restored = live_detector(), live_detector()
    (first,) = judge_live(detector, access_log(tmp_path, ONE_SOURCE[200:]), 30)
    restored.merge(State.from_bytes(detector.snapshot().to_bytes()))
    (later,) = judge_live(restored, access_log(tmp_path, ONE_SOURCE[:200]), 40)
    assert (later.id, later.details["requests"], later.start < first.start) == (first.id, 600, True)
    assert f"threatsift_{first.id} " in later.details["nftables"]


def test_watch_reads_an_access_log(tmp_path):
    found = findings_among(watch_records(access_log(tmp_path, ONE_SOURCE)))
    assert [(each.state, each.subject) for each in found] == [("open", "shop.example"), ("closed", "shop.example")]
    json.dumps(found[0].to_record())


def test_visitors_are_not_judged_as_our_hosts(tmp_path):
    path = access_log(tmp_path, [hit(60 * n, "10.0.0.5", "/gate.php", method="POST") for n in range(300)])
    other = written(tmp_path, [conn(0, "10.0.0.6", SERVER, 22)])
    for inputs in ([path], [path, other]):
        found, reports = scanned(*inputs, together=True, include_all=True)
        assert "10.0.0.5" not in [each.subject for each in found]
        assert {report.status for report in reports} == {"ok"}


@pytest.mark.parametrize(
    ("name", "subject", "vector"),
    [
        ("get-flood_1", "github.com", "http-requests"),
        ("get-flood_2", "www.tripwire.com", "http-requests"),
        ("slowhttptest", "192.168.1.3", "slow-requests"),
        ("slowloris", "192.168.56.102", "slow-requests"),
    ],
)
def test_real_floods(data, name, subject, vector):
    assert vectors(floods(data / f"traffic/app-floods/{name}.pcap.gz")) == [(subject, vector, 1)]


def test_a_real_slow_attack_of_which_one_direction_was_captured(data):
    found = floods(data / "traffic/app-floods/slowloris_many-sources.pcap.gz")
    assert vectors(found) == [("172.16.1.2", "slow-requests", 500)]


def test_real_access_logs_hold_only_the_password_guessing(data):
    (found,), reports = scanned(data / "traffic/access-logs")
    assert found.verdict == "guessing"
    assert "/xmlrpc.php" in found.reasons[0]
    assert sorted(report.judged for report in reports) == [4775, 10_000]
