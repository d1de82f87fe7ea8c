"""What memory adds to `c2`: a lower bar for new peers, check-ins over days, and how long a peer has been known."""

import polars as pl
import pytest

from tests.support import scanned
from tests.synthetic.named_logs import connections, write_named

MIDNIGHT, DAY_S = 1_772_582_400, 86_400
IMPLANT, UPDATER = "api.quietharbor.example", "update.brightfield.example"


def poll(day, interval, server, jitter=0):
    """A day's share of a rhythm that goes on for a week."""
    rows = connections(7 * DAY_S // interval, interval, jitter, MIDNIGHT + 60.0, servers=(server,))
    return rows.filter((pl.col("ts") - MIDNIGHT) // DAY_S == day)


@pytest.fixture
def scan_day(tmp_path):
    def scan(day, *channels, remembers=True):
        logs = write_named(tmp_path / f"day{day}", (UPDATER, poll(day, 3600, "198.51.100.20")), *channels)
        return scanned(logs, detectors=["c2"], **{"state": tmp_path / "state"} if remembers else {})[0]

    return scan


def test_a_steady_slow_beacon_shows_once_it_is_new_to_the_network(scan_day):
    implant = IMPLANT, poll(1, 3600, "203.0.113.9")
    assert scan_day(0) == [] and scan_day(1, implant, remembers=False) == []
    (finding,) = scan_day(1, implant)
    assert finding.peer_names == (IMPLANT,)
    assert finding.reasons[-1] == "the peer is new here: no host used it in the 1 day remembered"


def test_check_ins_add_up_over_days(scan_day):
    scan_day(0)
    found = [scan_day(day, (IMPLANT, poll(day, 8 * 3600, "203.0.113.9", 0.05))) for day in (1, 2, 3)]
    assert found[0] == [] and found[2][0].peer_names == (IMPLANT,)
    assert "3 connections, and 6 on earlier days, every " in found[2][0].reasons[0]


def test_memory_turns_no_alert_off_and_says_since_when(scan_day):
    (first,), (second,) = (scan_day(day, (IMPLANT, poll(day, 600, "203.0.113.9", 0.2))) for day in (0, 1))
    assert "peer_hosts" not in first.details and second.details["peer_hosts"] == 1
    assert "the peer has been known here since 2026-03-04, on 1 of 1 day, to 1 host" in second.reasons


def test_a_scan_of_several_days_knows_what_came_on_the_last(tmp_path):
    updater = [(UPDATER, poll(day, 3600, "198.51.100.20")) for day in range(3)]
    logs = write_named(tmp_path / "logs", *updater, (IMPLANT, poll(2, 3600, "203.0.113.9")))
    assert [each.peer_names for each in scanned(logs, detectors=["c2"], state=tmp_path / "state")[0]] == [(IMPLANT,)]


@pytest.mark.slow
def test_the_programs_of_a_host_that_was_switched_off_are_not_new(scan_day):
    laptop = poll(1, 3600, "203.0.113.9").with_columns(pl.lit("10.1.2.99").alias("id.orig_h"))
    assert scan_day(0) == [] and scan_day(1, (IMPLANT, laptop)) == []
