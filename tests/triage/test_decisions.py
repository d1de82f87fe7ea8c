"""`mark` and `cases`."""

import json
from datetime import UTC, date, datetime, timedelta
from functools import partial

import pytest
from typer.testing import CliRunner

import threatsift
from tests.support import ROOT
from tests.triage.findings import DAY, Live, cases_of, found, sign, states, triaged
from threatsift import InputReport, UsageError
from threatsift.cli import app
from threatsift.memory.store.database import Store

BEACON, REPORT = sign(), InputReport(source="log", format="zeek", status="ok")


@pytest.fixture
def state(tmp_path):
    """A folder that holds one day with one beacon."""
    triaged(BEACON, state=tmp_path)
    return tmp_path


def command(*words):
    result = CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)
    return result.exit_code, result.stdout


def test_benign_silences_that_host_peer_and_kind_and_nothing_else(state):
    threatsift.mark(BEACON.id, "benign", state=state)
    others = [
        sign(host="10.0.0.2"),
        sign(peer="other.example"),
        found("probe", "scan", port=445),
        found("exfil", "upload", peer="bad.example"),
        found("intel", "listed", peer="bad.example"),
    ]
    *left, report = triaged(sign(minute=DAY, port=8443), *others, REPORT, state=state)
    assert [each.id for each in left] == [each.id for each in others]
    assert report.suppressed == {"a benign mark": 1}


def test_no_mark_hides_a_listed_indicator(tmp_path):
    listed = found("intel", "listed", peer="bad.example")
    (case,) = cases_of(BEACON, listed, state=tmp_path)
    threatsift.mark(case.id, "benign", state=tmp_path, all_hosts=True)
    assert [each.id for each in triaged(BEACON, listed, state=tmp_path)] == [listed.id]
    assert [case.findings for case in threatsift.cases(state=tmp_path)] == [(listed.id,)]


def test_excusing_guesses_does_not_excuse_the_one_that_succeeds(tmp_path):
    guess = {"peer": "10.0.0.2", "port": 22}
    threatsift.mark(triaged(found("probe", "guessing", **guess), state=tmp_path)[0].id, "benign", state=tmp_path)
    assert triaged(found("probe", "guessing", **guess, succeeded=True), state=tmp_path)


def test_excusing_enumeration_does_not_excuse_dcsync(tmp_path):
    theft = partial(found, "spread", "credential theft", peer="10.0.0.2")
    threatsift.mark(triaged(theft(techniques=["T1087.002"]), state=tmp_path)[0].id, "benign", state=tmp_path)
    assert triaged(theft(techniques=["T1087.002"], minute=DAY), state=tmp_path) == []
    assert triaged(theft(techniques=["T1003.006", "T1087.002"], minute=2 * DAY), state=tmp_path)[0].is_new


def test_all_hosts_marks_the_peer_and_a_hosts_own_mark_outranks_that(state):
    threatsift.mark(BEACON.id, "benign", state=state, all_hosts=True)
    other = sign(host="10.0.0.2")
    assert triaged(BEACON, other, state=state) == []
    threatsift.mark(other.id, "malicious", state=state, note="seen on the disk")
    (case,) = cases_of(BEACON, other, state=state)
    assert (case.subject, case.mark, case.note) == ("10.0.0.2", "malicious", "seen on the disk")


def test_a_cases_mark_covers_what_it_held_when_it_was_last_shown(state):
    (case,) = threatsift.cases(state=state)
    triaged(implant := sign(peer="new.example", minute=DAY), state=state)
    assert [mark.scope.peer for mark in threatsift.mark(case.id, "benign", state=state)] == ["bad.example"]
    assert [each.findings for each in threatsift.cases(state=state)] == [(implant.id,)]


@pytest.mark.parametrize(
    ("until", "holds"),
    [("30d", True), ("2 Weeks", True), (datetime.now(UTC).date() + timedelta(days=1), True), ("2999/1/2", True),
     (date(2020, 1, 1), False), ("2020-01-01T10:00+02:00", False)],
)  # fmt: skip
def test_a_mark_expires(state, until, holds):
    threatsift.mark(BEACON.id, "benign", state=state, until=until)
    assert (threatsift.cases(state=state) == []) == holds


def test_open_takes_a_mark_back(state):
    (case,) = threatsift.cases(state=state)
    threatsift.mark(case.id.upper(), "benign", state=state)
    assert [each.mark for each in threatsift.cases(state=state, include_all=True)] == ["benign"]
    threatsift.mark(case.id, "open", state=state)
    assert threatsift.cases(state=state) == [case]


def test_a_running_watch_obeys_marks_and_still_closes_what_it_opened(tmp_path):
    live = Live(Store(tmp_path))
    live.at(30, BEACON)
    assert [case.state for case in threatsift.cases(state=tmp_path)] == ["open"]
    threatsift.mark(BEACON.id, "benign", state=tmp_path)
    assert [(each.state, each.mark) for each in live.at(2 * DAY)] == [("closed", "benign")]
    assert live.at(3 * DAY, sign(minute=3 * DAY - 30)) == []
    threatsift.mark(BEACON.id, "open", state=tmp_path)
    assert states(live.triage.review()) == [(BEACON.id, "open")]


@pytest.mark.parametrize(
    ("change", "cause"),
    [({"id": "nothing"}, "no alert or case"), ({"id": "\udcff"}, "no alert or case"), ({"decision": "ok"}, "benign"),
     ({"until": "03/04/2027"}, "--until takes"), ({"until": "0"}, "--until takes"), ({"state": None}, "--state"),
     ({"note": "x" * 2001}, "at most"), ({"state": "missing"}, "holds no state")],
)  # fmt: skip
def test_a_mistake_is_refused_and_marks_nothing(state, change, cause):
    with pytest.raises(UsageError, match=cause):
        threatsift.mark(**{"id": BEACON.id, "decision": "benign", "state": state} | change)
    assert len(threatsift.cases(state=state)) == 1


def test_the_sites_configuration_names_the_folder(state):
    (config := state / "site.toml").write_text('state = "."\ninside = "192.0.2.0/24"\nformat = "jsonl"')
    (case,) = threatsift.cases(config=config)
    threatsift.mark(case.id, "benign", config=config)
    assert command("cases", "--config", config) == (0, "")


def test_the_commands(state):
    triaged(sign(minute=DAY), sign(host="10.0.0.2", peer="new.example", minute=DAY), state=state)
    status, table = command("cases", "--state", state)
    new, old = table.split("Older case")
    assert status == 1 and "10.0.0.2" in new and "(c2 0.90" in new and "10.0.0.1" in old and "(c2" not in old
    assert "(c2 0.90" in command("cases", "10.0.0.1", "--state", state)[1]
    assert command("cases", "--state", state, "--format", "blocklist")[1] == "bad.example\nnew.example\n"
    for line in command("cases", "--state", state, "--format", "jsonl")[1].splitlines():
        said = command("mark", json.loads(line)["id"], "Benign", "--state", state, "--note", "ours\x1b[2J")
    assert said == (0, 'Marked benign: controller of 10.0.0.1 with bad[.]example ("ours\\x1b[2J").\n')
    assert command("cases", "--state", state) == (0, "No open cases.\n")
    assert len(command("cases", "--state", state, "--marks", "--format", "jsonl")[1].splitlines()) == 2


def test_cases_are_listed_under_the_allow_list_of_the_latest_scan(tmp_path):
    log, state, allow = ROOT / "examples/beacon.conn.json", tmp_path / "state", tmp_path / "allow"
    allow.write_text("203.0.113.77")
    assert not list(threatsift.scan(log, state=state, allow=allow)) and not threatsift.cases(state=state)
    assert list(threatsift.scan(log, state=state)) and len(threatsift.cases(state=state)) == 1
