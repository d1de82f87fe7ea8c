"""The nearest misses of a scan without alerts."""

import pytest
from typer.testing import CliRunner

import threatsift
from tests.synthetic.beacons import beacon, write_log
from threatsift.cli import app


@pytest.fixture
def quiet(tmp_path):
    """A log in which five hosts check in too seldom to alert."""
    rows = [beacon(6 + at % 2, 30 * at, 0.3, host=f"10.1.0.{at}", servers=(f"203.0.113.{at}",)) for at in range(1, 6)]
    return write_log(tmp_path / "conn.log", *rows)


def scan_table(*words):
    result = CliRunner().invoke(app, ["scan", *map(str, words)], catch_exceptions=False)
    return result.exit_code, result.stdout


def test_a_table_without_alerts_names_the_three_highest_scores(quiet):
    highest = sorted(threatsift.scan(quiet, include_all=True), key=lambda finding: -finding.score)
    status, table = scan_table(quiet)
    summary, _, *misses = table.splitlines()
    assert status == 0 and summary.startswith("No alerts") and len(highest) > 3
    assert [line.split()[0] for line in misses] == [finding.subject for finding in highest[:3]]
    assert '"finding"' not in scan_table(quiet, "--format", "jsonl")[1]


@pytest.mark.slow
def test_misses_are_not_named_beside_an_alert_or_once_allowed(quiet, tmp_path):
    status, table = scan_table(quiet, write_log(tmp_path / "beacon.json", beacon()))
    assert status == 1 and "10.1.0." not in table
    (tmp_path / "allow").write_text("10.1.0.0/24")
    assert len(scan_table(quiet, "--allow", tmp_path / "allow")[1].splitlines()) == 1
    assert "suppressed" not in scan_table(quiet, "--allow", tmp_path / "allow")[1]
