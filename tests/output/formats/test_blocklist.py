"""`--format blocklist`."""

import io
from dataclasses import replace

import pytest

import threatsift
from tests.support import ROOT
from tests.triage.findings import found, sign, support
from threatsift.output.formats.blocklist import BlocklistWriter
from threatsift.records.observables import Observable


def list_entries(*findings, inside=()):
    writer = BlocklistWriter(stream := io.StringIO(), inside, lambda message: None)
    for finding in findings:
        writer.write_finding(finding)
    writer.close()
    return stream.getvalue().splitlines()


def test_names_that_others_need_are_left_out():
    own = ["bad.example", "evil.duckdns.org", "kit.pages.dev", "203.0.113.9", "2001:db8::9"]
    shared = [
        "www.google.com", "api.telegram.org", "raw.githubusercontent.com", "bit.ly", "duckdns.org", "pages.dev",
        "s3.amazonaws.com", "storage.googleapis.com", "sites.google.com", "printer.local", "8.8.8.8", "10.0.0.9",
        "127.0.0.1", "169.254.169.254", "224.0.0.251", "co.uk", "198.51.100.7", "162.158.4.1", "2a04:4e42::1",
    ]  # fmt: skip
    findings = [sign(peer=peer, host=host) for peer in (*shared, *own) for host in ("10.0.0.1", "10.0.0.2")]
    assert list_entries(*findings, inside=["198.51.100.0/24"]) == own


def test_a_victim_is_never_listed():
    outsider = {"peer": "203.0.113.9"}
    harmless = [found("x", kind, **outsider) for kind in ("scan", "guessing", "flood", "flooding", "lateral movement")]
    guess = found("probe", "guessing", "192.0.2.66", "198.51.100.7")
    assert list_entries(*harmless, support(**outsider), guess) == ["192.0.2.66"]


@pytest.mark.parametrize(("kind", "value"), [("domain", "a.test\n0.0.0.0/0"), ("address", "2001:db8::1%\n::/0")])
def test_an_input_cannot_add_a_line(kind, value):
    assert list_entries(replace(sign(), observables=(Observable(kind, value, "peer"),))) == []


def test_a_controller_is_listed_by_its_name_and_not_by_an_address_that_others_may_share():
    (named,) = (
        each for each in threatsift.scan(ROOT / "examples/office") if "cdn-metrics-sync" in str(each.peer_names)
    )
    assert named.peer[0].isdigit() and list_entries(named) == ["cdn-metrics-sync.example"]
