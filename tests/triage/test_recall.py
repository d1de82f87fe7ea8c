"""What `--state` remembers of alerts."""

import stat
from dataclasses import replace
from datetime import timedelta
from itertools import permutations

import pytest

import threatsift
from tests.support import ROOT
from tests.synthetic.beacons import beacon, write_log
from tests.triage.findings import DAY, NOON, Live, cases_of, found, sign, triaged
from threatsift.memory.store.database import Store


def count_stored(state):
    return Store(state).read("SELECT count(*) FROM alerts")[0][0]


def test_without_state_nothing_is_known_and_with_it_only_the_owner_may_read(tmp_path):
    (alert,) = triaged(sign())
    assert (alert.first_seen, alert.is_new, alert.mark) == (None, None, None)
    (alert,) = triaged(sign(), state=tmp_path / "state")
    assert (alert.first_seen, alert.is_new, alert.mark) == (NOON, True, None)
    assert {stat.S_IMODE(path.stat().st_mode) for path in tmp_path.rglob("*")} == {0o700, 0o600}


def test_a_day_that_is_scanned_twice_counts_once(tmp_path):
    assert triaged(sign(), state=tmp_path) == triaged(sign(), state=tmp_path)
    assert count_stored(tmp_path) == 1


@pytest.mark.parametrize("days", list(permutations(range(3))))
def test_days_may_come_in_any_order(tmp_path, days):
    for at, day in enumerate(days):
        implant = [sign(host="10.0.0.2", peer="new.example", minute=day * DAY, score=0.6)] if day == 2 else []
        poller, *_ = triaged(sign(minute=day * DAY), *implant, state=tmp_path)
        assert poller.is_new == (day == min(days[: at + 1]))
    assert [(case.subject, case.is_new, case.first_seen) for case in threatsift.cases(state=tmp_path)] == [
        ("10.0.0.2", True, NOON + timedelta(days=2)),
        ("10.0.0.1", False, NOON),
    ]


def test_only_the_same_host_and_peer_make_an_alert_old_and_a_listing_is_always_news(tmp_path):
    triaged(sign(), state=tmp_path)
    today = (
        sign(minute=DAY, port=8443),
        sign(minute=DAY, host="10.0.0.2"),
        sign(minute=DAY, peer="other.example"),
        found("intel", "listed", peer="bad.example", minute=DAY),
        found("probe", "scan", minute=DAY),
    )
    assert [each.is_new for each in triaged(*today, state=tmp_path)] == [False, True, True, True, True]


@pytest.mark.parametrize(
    ("hours", "raised_after_hours", "is_new"),
    [(23, 11, True), (96, 11, False), (96, 96, True)],
    ids=["a day across midnight", "it alerted on the first of five days", "it took five days to alert"],
)
def test_one_scan_of_several_days(tmp_path, hours, raised_after_hours, is_new):
    long = replace(sign(), end=NOON + timedelta(hours=hours), raised=NOON + timedelta(hours=raised_after_hours))
    last_hour = replace(long, start=long.end - timedelta(hours=1), raised=None)
    assert [triaged(each, state=tmp_path)[0].is_new for each in (long, long, last_hour)] == [is_new] * 3


def test_movement_to_a_new_target_is_new(tmp_path):
    days = [found("spread", "lateral movement", minute=day * DAY, new_targets=new) for day, new in enumerate((0, 0, 9))]
    assert [triaged(each, state=tmp_path)[0].is_new for each in days] == [True, False, True]


def test_a_day_begins_at_midnight_in_the_given_zone(tmp_path):
    triaged(sign(), state=tmp_path)
    evening = sign(minute=14 * 60)
    assert triaged(evening, state=tmp_path, timezone="America/Denver")[0].is_new
    assert not triaged(evening, state=tmp_path)[0].is_new


def test_a_case_is_new_if_any_of_its_alerts_is_and_leads_with_that_one(tmp_path):
    triaged(sign(), sign(host="10.0.0.2"), state=tmp_path)
    today = sign(minute=DAY), sign(host="10.0.0.2", minute=DAY, score=1), sign(peer="new.test", minute=DAY, score=0.6)
    new, old = cases_of(*today, state=tmp_path)
    assert (new.title, new.is_new, old.is_new) == ("Checks in with new[.]test and 1 other", True, False)


def test_a_watch_knows_what_scans_stored_and_the_other_way_round(tmp_path):
    triaged(sign(minute=-DAY), state=tmp_path)
    live = Live(Store(tmp_path))
    assert [(each.state, each.is_new) for each in live.at(30, sign(), sign(host="10.0.0.2"))] == [
        ("open", False),
        ("open", True),
    ]
    assert not triaged(sign(host="10.0.0.2", minute=DAY), state=tmp_path)[0].is_new


def test_old_alerts_are_forgotten_after_the_number_of_days_that_was_last_given(tmp_path):
    triaged(sign(minute=-200 * DAY), state=tmp_path, keep_days=365)
    triaged(sign(host="10.0.0.2"), state=tmp_path)
    assert count_stored(tmp_path) == 2
    triaged(state=tmp_path, keep_days=30)
    assert count_stored(tmp_path) == 1


@pytest.mark.parametrize("name", ["phishing.html", "links.txt", "fix.patch"])
def test_an_alert_without_a_time_counts_from_its_first_scan_and_can_be_marked(tmp_path, name):
    first, second = (list(threatsift.scan(ROOT / "examples" / name, state=tmp_path)) for _ in range(2))
    assert first == second and first[0].is_new and count_stored(tmp_path) == len(first)
    threatsift.mark(first[0].id, "benign", state=tmp_path)
    assert list(threatsift.scan(ROOT / "examples" / name, state=tmp_path)) == first[1:]


def test_in_one_scan_of_three_days_only_the_last_days_implant_is_new(tmp_path):
    poller = beacon(3 * 288, 300, 0.05, start=NOON.timestamp() - 12 * 3600)
    implant = beacon(40, 300, 0.2, start=NOON.timestamp() + 2 * 86_400, host="10.1.2.4", servers=("198.51.100.9",))
    log = write_log(tmp_path / "conn.log", poller, implant)
    found = threatsift.scan(log, state=tmp_path / "state", cases=True, detectors=["c2"])
    cases = [(each.subject, each.is_new) for each in found if isinstance(each, threatsift.Case)]
    assert cases == [("10.1.2.4", True), ("10.1.2.3", False)]
