"""Channels by name: what DNS, HTTP and TLS logs add to connections."""

import polars as pl
import pytest

from tests.support import batches_of, scanned
from tests.synthetic.beacons import CONTROLLER, HOST
from tests.synthetic.captures import START_S
from tests.synthetic.named_logs import RESOLVER, connections, hellos, lookups, requests, with_fields, write_logs
from threatsift.engine.driver import Driver
from threatsift.models.folder import load_model
from threatsift.records.needs import Offer
from threatsift.records.settings import Settings

NAME, POPULAR = "sync.quietharbor.top", "www.microsoft.com"
PROXY, REAL_SITE = "10.1.0.8", "198.51.100.20"
DAY_S = 86_400


def found_in(folder, allow=None, **options):
    if allow:
        options["allow"] = folder.with_name("allow.txt")
        options["allow"].write_text(allow)
    return scanned(folder, detectors=["c2"], **options)[0]


@pytest.fixture
def logs(tmp_path):
    return tmp_path / "logs"


@pytest.mark.parametrize(("log", "events"), [("ssl", hellos), ("http", requests), ("dns", lookups)])
def test_a_name_joins_the_addresses_of_a_cdn(logs, log, events):
    rows = connections(servers=[f"198.18.{number}.7" for number in range(30)])
    assert not found_in(write_logs(logs, conn=rows))
    (finding,) = found_in(write_logs(logs, **{log: events(rows, NAME)}))
    assert (finding.subject, finding.peer_names) == (HOST, (NAME,))
    assert (finding.details["addresses"], finding.details["connections"]) == (30, 60)


def test_a_beacon_is_told_from_browsing_through_the_same_proxy(logs):
    rows = connections(servers=(PROXY,), port=3128)
    browsing = connections(200, 18, 0.99, servers=(PROXY,), port=3128, resp_bytes=range(9000, 209_000, 1000))
    asked = [requests(each, name, "CONNECT", f"{name}:443") for each, name in ((rows, NAME), (browsing, POPULAR))]
    assert not found_in(write_logs(logs, conn=[rows, browsing]))
    (finding,) = found_in(write_logs(logs, http=asked))
    assert (finding.peer, finding.peer_names, finding.details["connections"]) == (f"{PROXY}:3128", (NAME,), 60)


def test_a_forged_host_header_is_neither_excused_nor_allowed(logs):
    rows = connections(port=80)
    write_logs(logs, conn=rows, http=requests(rows, POPULAR), dns=lookups(rows, POPULAR))
    (honest,) = found_in(logs, include_all=True)
    assert not found_in(logs, allow="microsoft.com", include_all=True)

    write_logs(logs, dns=lookups(rows, POPULAR, REAL_SITE))
    (forged,) = found_in(logs, allow="microsoft.com")
    assert forged.peer == f"{CONTROLLER}:80" and forged.score > honest.score


def test_a_name_that_dns_contradicts_is_not_allowed_however_rare(logs):
    rows = connections(port=80)
    write_logs(logs, conn=rows, http=requests(rows, NAME), dns=lookups(rows, NAME, REAL_SITE))
    assert len(found_in(logs, allow=NAME)) == 1


def test_a_name_whose_lookup_was_not_seen_is_still_allowed(logs):
    """The answer may have been cached before the log began."""
    rows = connections()
    write_logs(logs, conn=rows, ssl=hellos(rows, POPULAR), dns=lookups(rows, "other.example", REAL_SITE))
    assert len(found_in(logs, include_all=True)) == 1
    assert not found_in(logs, allow="microsoft.com", include_all=True)


@pytest.mark.slow
@pytest.mark.parametrize(("log", "events"), [("ssl", hellos), ("http", requests), ("dns", lookups)])
def test_a_domain_is_allowed_on_logs(logs, log, events):
    rows = connections()
    write_logs(logs, conn=rows, **{log: events(rows, NAME)})
    assert len(found_in(logs, allow="harbor.top")) == 1
    assert not found_in(logs, allow="quietharbor.top")


def test_a_finding_has_the_ids_of_its_first_connection(logs):
    # The first example of the Community ID specification.
    rows = connections(host="128.232.110.120", servers=("66.35.250.204",), port=80)
    rows = rows.with_columns(rows["id.orig_p"].scatter(0, 34855))
    (finding,) = found_in(write_logs(logs, conn=rows))
    assert (finding.details["uid"], finding.details["community_id"]) == (
        rows["uid"][0],
        "1:LQU9qZlK+B5F3KDmev6m5PMibrg=",
    )
    (finding,) = found_in(write_logs(logs, conn=rows.with_columns(community_id=pl.lit("1:seeded"))))
    assert finding.details["community_id"] == "1:seeded"


@pytest.mark.parametrize("code", [None, 0, 3])
def test_no_such_name_is_said_only_of_response_codes(logs, code):
    rows = connections(600, 0.3, servers=(RESOLVER,), port=53, proto="udp", orig_bytes=35, resp_bytes=140)
    write_logs(logs, conn=rows)
    if code is not None:
        write_logs(logs, dns=with_fields(rows, proto="udp", trans_id=7, query="qzkxw.example", qtype=1, rcode=code))
    (finding,) = found_in(logs, include_all=True)
    assert ("no such name" in " ".join((finding.title, *finding.reasons))) == (code == 3)
    assert ("failed_lookups" in finding.details["behaviours"]) == (code != 0)


def live_driver(folder):
    driver = Driver(Settings(), "live", is_live=True)
    driver.prepare([load_model("c2")], Offer("zeek", ("flows", "tls", "dns")))
    for path in folder.iterdir():
        for batch in batches_of(path, "flows", "tls", "dns"):
            assert not list(driver.update(batch))
    return driver


def test_a_watch_lets_an_old_channel_go_and_later_its_name(logs):
    rows = connections()
    driver = live_driver(write_logs(logs, conn=rows, ssl=hellos(rows, NAME), dns=lookups(rows, NAME)))
    found = [list(driver.advance(int((START_S + days * DAY_S) * 1e6))) for days in (0.5, 2, 3, 9)]
    assert list(map(len, found)) == [1, 1, 0, 0]
    assert all(table.is_empty() for table in driver.snapshot().parts["names"].tables.values())


def test_a_watch_keeps_an_old_name_that_is_still_in_use(logs):
    rows = connections(100, 1800)
    driver = live_driver(write_logs(logs, conn=rows, dns=lookups(rows.head(1), NAME)))
    (finding,) = driver.advance(int(rows["ts"].max() * 1e6))
    assert finding.peer_names == (NAME,)
