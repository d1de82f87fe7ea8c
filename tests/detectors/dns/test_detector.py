"""`dns` on lookups of many kinds, and on the real tunnels."""

import base64
import csv
import gzip
import random
import string
from dataclasses import replace
from ipaddress import ip_address

import polars as pl
import pytest

import threatsift
from tests.support import ROOT
from threatsift.detectors.dns.detector import DnsDetector
from threatsift.detectors.interface import Context
from threatsift.detectors.registry import create_detector
from threatsift.engine.preparing import add_source
from threatsift.errors import InputError
from threatsift.learning.fitting.calibration import calibrate_model
from threatsift.learning.recipes import load_recipe
from threatsift.learning.recipes.interface import Training
from threatsift.models.folder import load_model, save_model
from threatsift.records.batches import EventBatch
from threatsift.records.settings import Settings
from threatsift.traffic.addresses import split_address
from threatsift.traffic.events import fit_schema

HOST, RESOLVER, START_US = "10.0.0.5", "10.0.0.53", 1_770_000_000_000_000
A, CNAME, NULL, PTR, MX, TXT, AAAA, SRV = 1, 5, 10, 12, 15, 16, 28, 33
HEX, LETTERS = "0123456789abcdef", string.ascii_lowercase
BASE32, BASE64 = LETTERS + "234567", string.ascii_letters + string.digits + "+_"
WORDS = "after stock winter garden table silver market little paper river stone window yellow simple travel".split()  # noqa: SIM905
FAILS = {"code": 3, "answer": None}
chance = random.Random()


@pytest.fixture(autouse=True)
def seeded():
    chance.seed(0)


def text(length, alphabet=HEX):
    return "".join(chance.choices(alphabet, k=length))


def words(count):
    return "".join(chance.sample(WORDS, count))


def asked(name, count, type=A, code=0, answer="203.0.113.9", gap_s=1, host=HOST, server=RESOLVER, start_s=0, port=53):
    """`name` and `answer` may be functions of the lookup's number."""
    ends = dict(zip(("src_high", "src_low"), split_address(ip_address(host)), strict=True))
    ends |= dict(zip(("dst_high", "dst_low"), split_address(ip_address(server)), strict=True))
    rows = [
        {
            "time_us": START_US + int((start_s + n * gap_s) * 1e6),
            "uid": f"C{n:05}",
            "query": name(n),
            "answers": [answer(n) if callable(answer) else answer] if answer else None,
        }
        for n in range(count)
    ]
    shared = {**ends, "dst_port": port, "query_type": type, "is_query": True, "response_code": code}
    return fit_schema("dns", pl.DataFrame(rows).with_columns(**shared))


def detector_with(*frames):
    detector = create_detector(load_model("dns"), Context("dns.log"))
    for frame in frames:
        detector.update(add_source(EventBatch("dns", frame), 0))
    return detector


def alerts(*frames):
    return list(detector_with(*frames).finish())


def tunnel(**options):
    return asked(lambda n: f"{text(56, BASE32)}.t.relay.example", 60, TXT, **options)


def generated(**options):
    return asked(lambda n: f"{text(14, LETTERS)}.com", 20, **{**FAILS, **options})


SECRET = b"Quarterly figures for the board; do not share them outside the company. " * 40
TUNNELS = {
    "hex in A": lambda: asked(lambda n: f"{n}.{text(60)}.relay.example", 20, answer="127.0.0.1"),
    "base64 in MX": lambda: asked(lambda n: f"{text(40, BASE64)}.relay.example", 30, MX),
    "base32 that fails": lambda: asked(lambda n: f"{text(63, BASE32)}.x.relay.example", 20, **FAILS),
    "short polls in NULL": lambda: asked(lambda n: f"p{text(7, BASE32)}.relay.example", 100, NULL),
    "short labels": lambda: asked(lambda n: ".".join(text(3) for _ in range(9)) + ".relay.example", 100),
    "short names": lambda: asked(lambda n: f"{text(12)}.relay.example", 300, AAAA, answer="2001:db8::1"),
    "slow": lambda: asked(lambda n: f"{text(30, BASE32)}.relay.example", 90, gap_s=900),
    "text as long as a digest": lambda: asked(lambda n: f"{SECRET[16 * n :][:16].hex()}.{n}.relay.example", 90),
    "digest-sized, to a server": lambda: asked(lambda n: f"{text(32)}.relay.example", 90),
    "digest-sized, in CNAME": lambda: asked(lambda n: f"{text(32, BASE32)}.relay.example", 30, CNAME),
    "words in TXT": lambda: asked(lambda n: f"{words(3)}.relay.example", 100, TXT),
    "text in base64": lambda: asked(
        lambda n: f"{base64.urlsafe_b64encode(SECRET[39 * n :][:39]).decode()}.relay.example", 40
    ),
    "beacon's output": lambda: asked(lambda n: f"post.1{text(56)}.{text(9)}.4c2a9e10.relay.example", 15),
    "idle beacon": lambda: asked(lambda n: "4c2a9e10.ns.relay.example", 60, answer="0.0.0.0", gap_s=60),
    "download": lambda: asked(lambda n: f"{n}.relay.example", 30, TXT, answer=lambda n: text(250, BASE64)),
    "several hosts": lambda: pl.concat(
        asked(lambda n: f"{text(60)}.{text(60)}.relay.example", 20, CNAME, host=f"10.0.0.{n}") for n in range(5, 12)
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("kind", TUNNELS)
def test_a_tunnel_is_found(kind):
    found = alerts(TUNNELS[kind]())
    assert {(each.verdict, each.peer) for each in found} == {("tunnel", "relay.example")}
    assert HOST in {each.subject for each in found}


def test_a_tunnel_without_a_domain_is_known_by_its_tag():
    (found,) = alerts(asked(lambda n: f"dnscat.{text(34)}", 40, MX, server="198.51.100.7"))
    assert (found.verdict, found.peer) == ("tunnel", "dnscat")


GENERATED = {
    "random": generated,
    "slow": lambda: asked(lambda n: f"{text(12, LETTERS)}.info", 40, gap_s=1800, **FAILS),
    "words": lambda: asked(lambda n: f"{words(2)}.net", 60, **FAILS),
    "dynamic DNS": lambda: asked(lambda n: f"{text(12, LETTERS)}.ddns.net", 20, **FAILS),
    "every name answered": lambda: asked(lambda n: f"{text(18, LETTERS)}.org", 30),
}


@pytest.mark.parametrize("kind", GENERATED)
def test_generated_names_are_found(kind):
    assert [(each.verdict, each.subject, each.peer) for each in alerts(GENERATED[kind]())] == [
        ("generated names", HOST, None)
    ]


def octets():
    return [str(chance.randrange(256)) for _ in range(4)]


ORDINARY = {
    "file hashes": lambda: asked(lambda n: f"{text(64)[:32]}.{text(32)}.hash.scanner.example", 300, TXT, **FAILS),
    "clean files": lambda: asked(lambda n: f"{text(40)}.scanner.example", 300, answer="127.0.0.1"),
    "sessions": lambda: asked(lambda n: "-".join(map(text, (8, 4, 4, 4, 12))) + ".stats.example", 300),
    "verdicts": lambda: asked(lambda n: f"0.1a.{text(44, BASE32)}.scanner.example", 300, answer="127.0.4.8"),
    "a fleet's product": lambda: pl.concat(
        asked(lambda n: f"{text(50, BASE32)}.scanner.example", 50, TXT, host=f"10.0.1.{n}") for n in range(8)
    ),
    "address block list": lambda: asked(lambda n: ".".join([*octets(), "bl.lists.example"]), 400, TXT, **FAILS),
    "IPv6 block list": lambda: asked(lambda n: ".".join([*text(32), "bl.lists.example"]), 300, **FAILS),
    "domain block list": lambda: asked(lambda n: f"{words(3)}.com.dbl.lists.example", 400, TXT, **FAILS),
    "reverse": lambda: asked(lambda n: ".".join([*text(32), "ip6.arpa"]), 300, PTR, **FAILS),
    "reverse confirmed": lambda: asked(lambda n: f"c-{'-'.join(octets())}.dsl.provider.example", 400),
    "CDN": lambda: asked(lambda n: f"d{text(13, BASE32)}.cloudfront.net", 300),
    "telemetry": lambda: asked(lambda n: f"{text(50, BASE32)}.metric.gstatic.com", 300),
    "service discovery": lambda: asked(lambda n: f"_ldap._tcp.{text(30)}.domains._msdcs.firm.example", 99, SRV),
    "mDNS": lambda: asked(lambda n: f"{text(50)}.printer.local", 99, TXT, port=5353),
    "mail keys": lambda: asked(lambda n: f"{text(20)}._domainkey.news.example", 99, TXT, answer=lambda n: text(200)),
    "probes": lambda: asked(
        lambda n: f"{text(12, LETTERS)}{['', '.lan', '.belkin', '.firm.example'][n % 4]}", 900, **FAILS
    ),
    "search suffix": lambda: asked(lambda n: f"{text(50)}.gstatic.com.corp.firm.example", 200, **FAILS),
    "local search suffix": lambda: asked(lambda n: f"{words(3)}.com.svc.cluster.local", 200, **FAILS),
    "inventory": lambda: asked(lambda n: f"pc{text(9)}.firm.example", 250, answer=lambda n: f"10.2.0.{n}"),
    "mail to made-up domains": lambda: generated(type=MX),
    "crawler": lambda: pl.concat(
        [asked(lambda n: f"{words(3)}.com", 300), asked(lambda n: f"{words(3)}.net", 60, gap_s=5, **FAILS)]
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("kind", ORDINARY)
def test_ordinary_lookups_do_not_alert(kind):
    assert alerts(ORDINARY[kind]()) == []


@pytest.mark.parametrize(("lookups", "egress"), [(tunnel, RESOLVER), (generated, RESOLVER), (tunnel, "192.0.2.1")])
def test_behind_a_resolver_the_client_is_named(lookups, egress):
    own = lookups()
    chance.seed(0)
    forwarded = lookups(host=egress, server="198.51.100.53", start_s=0.01)
    assert [each.subject for each in alerts(own, forwarded)] == [HOST]
    assert [each.subject for each in alerts(forwarded)] == [egress]


def test_a_finding_leads_to_its_evidence():
    (found,) = alerts(tunnel())
    assert [each.value for each in found.observables] == [HOST, "relay.example"]
    assert (found.details["uid"], found.details["distinct"], found.details["record_types"]) == ("C00000", 60, ["TXT"])


def test_the_generated_name_that_resolves_is_pointed_out():
    (found,) = alerts(generated(), asked(lambda n: "xkqjzvwpfhtdgqbz.com", 1, start_s=21))
    assert found.details["answered"] == ["xkqjzvwpfhtdgqbz.com"]
    assert found.observables[-1].value == "xkqjzvwpfhtdgqbz.com"


def test_full_tables_keep_the_tunnel_and_say_what_they_dropped(monkeypatch):
    for name, table in DnsDetector.tables.items():
        monkeypatch.setitem(DnsDetector.tables, name, replace(table, cap=1000, spills=False))
    busy = asked(lambda n: f"{text(60)}.relay.example", 3000)
    detector = detector_with(busy, asked(lambda n: f"images.shop{n}.example", 3000, host="10.0.0.9", start_s=3000))
    assert all(table.height <= 1000 for table in detector.snapshot().tables.values())
    (found,) = detector.finish()
    assert found.details["distinct"] == pytest.approx(3000, rel=0.3)
    assert detector.dropped.total() > 0


def test_a_watch_reports_a_tunnel_until_its_evidence_is_a_day_old():
    detector = detector_with(tunnel())
    found = [len(detector.advance(START_US + seconds * 1_000_000)) for seconds in (70, 200, 90_000, 99_000)]
    assert found == [1, 1, 1, 0]
    assert not detector.snapshot().tables


def test_hostile_names_are_only_text():
    names = ["", ".", "..", "a..b", "é" * 300 + ".com", "\x1b[2J.example", "x" * 5000, None, ".com", "\\x"]
    odd = asked(lambda n: names[n % len(names)], 200, **FAILS)
    (found,) = alerts(odd, asked(lambda n: f"{text(60)}é.{text(30)}.\x1b é.example", 30, TXT))
    assert found.verdict == "tunnel"


@pytest.mark.slow
def test_it_learns_from_a_table_of_names(tmp_path):
    rows = [(f"{words(3)}.com", "benign") for _ in range(600)] + [
        (f"{text(15, LETTERS)}.com", "dga") for _ in range(300)
    ]
    table = pl.DataFrame(rows, ["domain", "label"], orient="row")
    table.write_csv(path := tmp_path / "names.csv")
    recipe, training = load_recipe("dns"), Training("dns", [str(path)], tmp_path / "model", print)
    trained = recipe.train(training)
    save_model(trained.model, trained.files)
    scored = recipe.score(load_model(str(tmp_path / "model")), [str(path)], training.labelling, print)
    assert scored.to_result("")["metrics"]["accuracy"] > 0.95
    table.rename({"domain": "other"}).write_csv(path)
    with pytest.raises(InputError, match="no column `domain`"):
        recipe.train(training)


@pytest.mark.slow
def test_real_tunnels_name_their_client_alone(data):
    rows = csv.DictReader((data / "traffic/labels.csv").read_text().splitlines())
    for row in (row for row in rows if row["label"] == "dns-tunnel"):
        found = threatsift.scan(data / "traffic" / row["path"], detectors=["dns"])
        assert [(each.subject, each.verdict) for each in found] == [(row["infected_host"], "tunnel")], row["path"]


def test_alone_on_a_zeek_folder_it_passes_over_the_other_logs():
    reports = []
    found = threatsift.scan(ROOT / "examples/office", detectors=["dns"], on_input=reports.append)
    assert {each.verdict for each in found} == {"tunnel", "generated names"}
    assert "error" not in {each.status for each in reports}


def test_calibration_counts_the_hosts_that_look_up_names(tmp_path):
    log = ROOT / "examples/office/dns.log.gz"
    rows = [line.split("\t") for line in gzip.decompress(log.read_bytes()).decode().splitlines() if line[0] != "#"]
    with pytest.raises(InputError, match=f"there are {len({row[2] for row in rows})}$"):
        calibrate_model(load_model("dns"), [str(log)], 0.001, tmp_path / "here", Settings(), print)
