"""More history never hides an alert, and a timeline that is too large for memory gives the findings of a small one."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.detectors.probe.traffic import conn, inside, record, session, written
from tests.support import scanned
from tests.synthetic.beacons import HOST, beacon, write_log
from tests.synthetic.office import write_office_day
from threatsift.detectors.c2 import detector
from threatsift.tables import table_set, windows

DAY_S = 86_400


def sweep(host, second, random):
    """Repeated on several days, it looks like a monitor that keeps coming back."""
    return [conn(second + 3000 * run + n, host, inside(n), 445) for run in range(3) for n in range(60)]


def check_in(host, second, random):
    times = second + np.cumsum(random.uniform(57, 63, 30))
    return [
        conn(time, host, "203.0.113.7", 443, session(500, 900)) | {"id.orig_p": 40_000 + n}
        for n, time in enumerate(times)
    ]


def browse(host, second, random):
    """It uses the beacon's server at random, and with the others makes that server a common one."""
    visits = [(second + random.uniform(0, 9000), who) for who in [host] * 200 + [inside(n) for n in range(300, 340)]]
    shape = lambda: session(int(random.integers(500, 9000)), int(random.integers(900, 900_000)))  # noqa: E731
    return [
        conn(time, who, "203.0.113.7", 443, shape()) | {"id.orig_p": 41_000 + n} for n, (time, who) in enumerate(visits)
    ]


def guess(host, second, random):
    return [record("ssh", second + 5 * n, host, "10.0.9.9", 22, auth_success=False, auth_attempts=3) for n in range(40)]


def log_in(host, second, random):
    """So many good logins outweigh the guesses of another day."""
    return [record("ssh", second + 50 * n, host, "10.0.9.9", 22, auth_success=True, auth_attempts=1) for n in range(99)]


BEHAVIOURS = st.tuples(
    st.sampled_from([sweep, check_in, browse, guess, log_in]),
    st.sampled_from(["10.0.0.5", "10.0.0.6"]),
    st.integers(0, 20_000),
)


def find_subjects(folder, records):
    found, _ = scanned(written(folder, records), detectors=["c2", "probe"])
    assert len({each.id for each in found}) == len(found)
    return {(each.detector, each.subject) for each in found}


def make_days(days):
    random = np.random.default_rng(0)
    return [
        [row for make, host, second in day for row in make(host, number * DAY_S + second, random)]
        + [conn(number * DAY_S + hour * 3600, inside(400), "198.51.100.1", 80, session(10, 10)) for hour in (0, 9)]
        for number, day in enumerate(days)
    ]


@pytest.mark.slow
@settings(max_examples=12)
@given(st.lists(st.lists(BEHAVIOURS, min_size=1, max_size=3), min_size=2, max_size=4))
def test_several_days_name_every_subject_that_one_of_them_names(tmp_path_factory, days):
    folder, days = tmp_path_factory.mktemp("days"), make_days(days)
    alone = set().union(*(find_subjects(folder, day) for day in days))
    assert alone <= find_subjects(folder, [row for day in days for row in day])


@pytest.mark.parametrize(
    ("threat", "cover", "name"), [(sweep, sweep, "probe"), (check_in, browse, "c2"), (guess, log_in, "probe")]
)
def test_other_days_do_not_hide_a_threat(tmp_path, threat, cover, name):
    days = make_days([[(make, "10.0.0.5", 0)] for make in (cover, threat, cover)])
    assert (name, "10.0.0.5") in find_subjects(tmp_path, [row for day in days for row in day])


def test_a_beacon_of_ten_days_is_one_finding_that_spans_them(tmp_path):
    (found,), _ = scanned(write_log(tmp_path / "conn.json", beacon(240, 3600, jitter=0.05)), detectors=["c2"])
    assert found.subject == HOST and (found.end - found.start).days == 9


def test_a_scan_loses_no_beacon_however_many_pairs_follow_it(tmp_path, monkeypatch):
    monkeypatch.setattr(table_set, "ROWS_IN_MEMORY", 400)
    servers = [f"198.18.{n // 250}.{n % 250}" for n in range(1000)]
    later = beacon(4000, 1, host="10.1.9.9", servers=servers).with_columns(pl.col("ts") + 20_000)
    (found,), (report,) = scanned(write_log(tmp_path / "conn.json", beacon(120), later), detectors=["c2"])
    assert (found.subject, found.details["connections"], report.status) == (HOST, 120, "ok")


@pytest.mark.slow
def test_spilling_and_judging_in_parts_change_no_finding(tmp_path, monkeypatch):
    write_office_day(tmp_path / "day", hosts=30, hours=2, gzipped=False)

    def scan(include_all):
        findings, _ = scanned(tmp_path / "day", detectors=["c2", "dns", "probe"], include_all=include_all)
        return {finding.id: finding.to_record() for finding in findings}

    everything, alerts = scan(True), scan(False)
    monkeypatch.setattr(table_set, "ROWS_IN_MEMORY", 500)
    monkeypatch.setattr(windows, "ROWS_AT_ONCE", 2000)
    monkeypatch.setattr(detector, "_GRADED_AT_ONCE", 100)
    assert len(everything) > 200 and alerts == {id: each for id, each in everything.items() if each["alert"]} != {}
    assert (scan(True), scan(False)) == (everything, alerts)
