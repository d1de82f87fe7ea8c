"""A finding names its host, its user and its downloads, from a capture as from logs."""

import pytest

from tests.detectors.probe.traffic import HOST, SERVER, record, written
from tests.support import ROOT, batches_of, rows_of, scanned
from tests.synthetic import frames
from tests.synthetic.office_windows import LOADER_SHA256
from tests.traffic.protocols import test_downloads
from threatsift.engine.hosts.facts import HostFacts
from threatsift.engine.preparing import add_source
from threatsift.records.findings import Finding, utc_time

RANSOMWARE = ROOT / "examples/ransomware"
ACT = record("dce_rpc", 0, HOST, SERVER, 445, endpoint="svcctl", operation="CreateServiceW")


def describe(paths, host):
    """Return what a finding that lasts through these inputs would say of the host."""
    facts, times_us = HostFacts(), []
    for batch in (
        each for path in paths for each in batches_of(path, "leases", "kerberos", "ntlm", "http", "downloads")
    ):
        if hasattr(batch, "events"):
            facts.add(batch.kind, add_source(batch, 0).events)
            times_us += batch.events["time_us"].to_list()
    fields = dict.fromkeys(("id", "detector", "model", "source", "verdict", "title"), "")
    span = {"start": utc_time(min(times_us, default=0)), "end": utc_time(max(times_us, default=0))}
    return facts.describe_host(Finding(**fields, **span, subject=host, alert=True, score=1)).details


def ticket(second, account):
    return record("kerberos", second, HOST, SERVER, 88, request_type="AS", success=True) | {"client": f"{account}/EX"}


def lease(second, mac, name=None):
    return record("dhcp", second, HOST, SERVER, 67, assigned_addr=HOST, mac=mac, host_name=name, msg_types=["ACK"])


@pytest.mark.parametrize(
    ("records", "expected"),
    [
        ([ticket(-900, "ann"), ticket(-60, "bo"), ticket(-30, "pc-7$"), ticket(60, "cy")], ("PC-7", "bo")),
        ([ticket(60, "cy")], (None, "cy")),
        ([ticket(-200_000, "ann"), ticket(9000, "cy")], (None, None)),
        ([lease(-950, "a", "OLD"), ticket(-900, "ann"), lease(-60, "b")], (None, None)),
        ([lease(-60, "a", "THEN"), lease(30, "b", "LATER"), ticket(60, "cy")], ("THEN", None)),
        ([record("ntlm", -9, HOST, SERVER, 445, username="ann", hostname="PC", success=False)], ("PC", None)),
    ],
)
def test_a_user_is_the_one_last_seen_on_that_machine(tmp_path, records, expected):
    (found,), _ = scanned(written(tmp_path, [ACT, *records]), detectors=["spread"])
    assert (found.details.get("host_name"), found.details.get("host_user")) == expected


def test_a_download_has_its_url_from_one_log_and_its_hash_from_another():
    found, _ = scanned(RANSOMWARE, detectors=["spread"])
    assert {each.details["host_user"] for each in found} == {"j.doe"}
    assert found[0].details["downloads"] == [
        {
            "time": "2026-03-04T11:36:40Z", "url": "http://docs-preview.example/invoice-0392.exe", "name": None,
            "sha256": LOADER_SHA256, "type": "program", "bytes": 412_000,
        }
    ]  # fmt: skip


def test_a_listed_hash_is_found_in_a_capture_and_in_a_log(tmp_path):
    packets = [test_downloads.REQUEST, *test_downloads.send(test_downloads.RESPONSES["sized"])]
    (tmp_path / "a.pcap").write_bytes(frames.pcap(packets))
    (tmp_path / "list").write_text(f"{test_downloads.DIGEST.upper()}\n{LOADER_SHA256}\n")
    found, _ = scanned(tmp_path / "a.pcap", RANSOMWARE / "files.log.gz", detectors=["intel"], intel=tmp_path / "list")
    hosts = {each.peer: each.subject for each in found if each.alert}
    assert hosts == {test_downloads.DIGEST: frames.A4, LOADER_SHA256: "10.2.0.20"}
    assert [len(each.details["downloads"]) for each in found] == [1, 1]


@pytest.mark.slow
def test_the_labelled_hosts_are_named(data):
    rows = [row for row in rows_of(data / "windows/labels.csv") if row["host_address"] and "pcap" in row["path"]]
    wrong = []
    for row in rows:
        known = describe([data / "windows" / row["path"]], row["host_address"])
        for label, key in (("host_name", "host_name"), ("host_mac", "host_mac"), ("user", "host_user")):
            if row[label] and known.get(key, "").lower() not in row[label].lower().split(";"):
                wrong.append((row["path"], row[label], known.get(key)))
    # That logon is inside HTTP, where NTLM is not read.
    assert (len(rows), wrong) == (33, [("attack/elcabezzonn_winrm.pcap.gz", "administrator", None)])
