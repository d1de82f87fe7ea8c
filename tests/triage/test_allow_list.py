"""Allow-lists."""

import time
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import polars as pl
import pytest

import threatsift
from tests.support import ROOT, records, run
from tests.synthetic.pages import PHISHING
from tests.triage.findings import Live, found, sign, states, triaged
from threatsift.triage.allow_list import AllowList

BEACON, FLOOD, FIX = (ROOT / "examples" / name for name in ("beacon.conn.json", "flood.pcap.gz", "fix.patch"))


@pytest.fixture
def suppressed(tmp_path):
    def count(path, entry, **options):
        (tmp_path / "allow").write_text(f"\ufeff# ours\r\n\r\n  {entry}  # why\r\n", encoding="utf-8")
        reports = []
        kept = list(threatsift.scan(path, allow=tmp_path / "allow", on_input=reports.append, **options))
        assert len(kept) + sum(reports[0].suppressed.values()) == len(list(threatsift.scan(path, **options)))
        return reports[0].suppressed.get(entry, 0)

    return count


@pytest.mark.slow
@pytest.mark.parametrize(
    ("path", "entry", "count"),
    [
        (BEACON, "203.0.113.77", 1), (BEACON, "10.1.0.0/16", 1), (BEACON, "203.0.113[.]77:443", 1), (BEACON, "443", 1),
        (BEACON, "port 443/tcp", 1), (BEACON, "443/udp", 0), (BEACON, "203.0.113.77:80", 0), (BEACON, "::/0", 0),
        (BEACON, "203.0.113.7", 0), (FLOOD, "192.0.2.0/24", 1), (FLOOD, "198.18.149.126", 0), (FLOOD, "443", 0),
        (BEACON, "10.1.2.3 to 203.0.113.77", 1), (BEACON, "10.1.0.0/16\t203.0.113.77:443", 1),
        (BEACON, "10.1.2.3 -> 203.0.113.78", 0), (BEACON, "10.1.2.4 203.0.113.77", 0), (BEACON, "10.1.2.3 port 443", 1),
        (BEACON, "10.1.2.3 port 445", 0), (BEACON, "10.1.2.3 Controller", 1), (BEACON, "10.1.2.3 scans", 0),
        (BEACON, "10.1.2.3 scan to 203.0.113.77", 0), (BEACON, "203.0.113.77 to 10.1.2.3", 0),
        (BEACON, "10.1.2.3 until 2999/1/31", 1), (BEACON, "10.1.2.3 port 443 UNTIL 2020-01-01", 0),
        (FLOOD, "192.0.2.10 flood", 1), (FLOOD, "192.0.2.10 scan", 0),
        (FIX, FIX.read_text()[5:13].upper(), 1), (FIX, "abcdef12", 0),
    ],
)  # fmt: skip
def test_entries(suppressed, path, entry, count):
    assert suppressed(path, entry) == count


@pytest.mark.parametrize(
    ("entry", "count"),
    [("example.org", 1), ("*.Example.org", 1), ("ample.org", 0), ("hxxps://login.example[.]org/a#top", 1),
     ("https://login.example.org/", 0), ("other.login.example.org", 0)],
)  # fmt: skip
def test_domains_and_urls_of_pages(suppressed, tmp_path, entry, count):
    pl.DataFrame({"html": [PHISHING], "url": ["https://LOGIN.example.org/a"]}).write_parquet(tmp_path / "pages")
    assert suppressed(tmp_path / "pages", entry) == count


def test_a_domain_matches_a_peers_names(suppressed, captures):
    assert suppressed(captures / "formats/pairs/wikipedia.pcap.gz", "wikimedia.org", include_all=True) == 3


@pytest.mark.slow
def test_every_format_counts_what_was_suppressed(tmp_path):
    (tmp_path / "allow").write_text("10.1.2.3\n")
    for format in ("table", "csv", "html"):
        result = run("scan", BEACON, "--allow", tmp_path / "allow", "--format", format)
        assert result.returncode == 0 and "1 by 10.1.2.3" in result.stdout + result.stderr
    result = run("watch", "-", "--allow", tmp_path / "allow", "--format", "jsonl", input=BEACON.read_bytes())
    assert not records(result, "finding") and records(result, "input")[0]["suppressed"] == {"10.1.2.3": 1}


def test_excusing_a_scanner_leaves_its_beacon(tmp_path):
    (allow := tmp_path / "allow").write_text("10.0.0.1 scan\n")
    assert triaged(found("probe", "scan", port=445), sign(), allow=str(allow)) == [sign()]


@pytest.mark.parametrize(
    ("entry", "allows"),
    [("10.0.0.2", False), ("10.0.0.1 to 10.0.0.2:445", False), ("10.0.0.1 to 10.0.0.2/31", True),
     ("10.0.0.1 port 445", True), ("10.0.0.1 lateral movement", True)],
)  # fmt: skip
def test_one_allowed_victim_does_not_hide_the_others(entry, allows):
    move = replace(found("spread", "lateral movement", peer="10.0.0.2", port=445), victims=("10.0.0.2", "10.0.0.3"))
    assert bool(AllowList(lines=[entry]).find_entry(move)) == allows


def test_an_entry_that_expires_under_a_watch_lets_the_open_alert_through(tmp_path):
    (allow := tmp_path / "allow").write_text(f"bad.example until {datetime.now(UTC) + timedelta(seconds=0.3)}")
    live = Live(allow=str(allow))
    assert live.at(30, sign()) == []
    time.sleep(0.3)
    assert states(live.triage.review()) == [(sign().id, "open")]


@pytest.mark.parametrize(
    "line",
    ["10.0.0.256", "10.0.0.0/33", "70000", "two words", "*", "http://", "10.0.0", "10.0.0.1 to", "10.0.0.1 scanner",
     "10.0.0.1 until 03/04/2027", "10.0.0.1 until 30d", "a.example to b.example"],
)  # fmt: skip
def test_a_bad_line_is_an_error_with_its_number(tmp_path, line):
    (tmp_path / "allow").write_text(f"# ours\n10.0.0.1\n{line}\n")
    with pytest.raises(threatsift.UsageError, match="line 3"):
        list(threatsift.scan(BEACON, allow=tmp_path / "allow"))


def test_an_unknown_word_after_a_host_is_refused_with_the_kinds():
    with pytest.raises(threatsift.UsageError, match=r"'10.1.2.3 beacon' needs a kind \(.*controller"):
        AllowList(lines=["10.1.2.3 beacon"])
