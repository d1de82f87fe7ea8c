"""The life cycle of alerts."""

import sqlite3
from dataclasses import replace
from datetime import timedelta
from functools import partial

import pytest

import threatsift
from tests.triage.findings import DAY, NOON, Live, found, sign, states, support, triaged
from threatsift import InputReport, StateError
from threatsift.memory.store.database import FILE_NAME, Store
from threatsift.memory.store.outbox import Outbox
from threatsift.triage.recipients import Recipient

BEACON = sign()
OPEN, CLOSED = [(BEACON.id, "open")], [(BEACON.id, "closed")]


def posted(store, hook):
    outbox, findings = Outbox(store, hook), []
    while letter := outbox.peek():
        findings.append(letter.finding)
        outbox.remove(letter)
    return states(findings)


def test_an_alert_opens_once_and_closes_with_its_latest_content_after_its_quiet_time():
    live = Live()
    assert states(live.at(30, BEACON)) == OPEN
    assert live.at(31, BEACON) == live.at(90, sign(minute=60, score=0.7)) == live.at(90 + DAY) == []
    (closed,) = live.at(91 + DAY)
    assert (states([closed]), closed.score, closed.was_open) == (CLOSED, 0.7, True)
    assert (closed.start, closed.end) == (NOON, NOON + timedelta(minutes=90))


@pytest.mark.parametrize("change", [{"start": NOON + timedelta(minutes=20)}, {"alert": False}, {"end": NOON}])
def test_evidence_that_ages_out_takes_nothing_from_an_open_alert(change):
    live = Live()
    live.at(30, BEACON)
    assert live.at(40, replace(BEACON, score=0.1, **change)) + live.finish() == [BEACON]


def test_only_later_evidence_opens_an_alert_again():
    live = Live()
    assert states(live.at(30, BEACON) + live.at(2 * DAY)) == OPEN + CLOSED
    assert live.at(2 * DAY + 1, BEACON) == []
    assert states(live.at(2 * DAY + 30, sign(minute=2 * DAY))) == OPEN


def test_what_is_over_when_it_is_found_comes_once_as_closed():
    (closed,) = Live().at(2 * DAY, BEACON)
    assert (closed.state, closed.was_open) == ("closed", False)


def test_a_name_that_arrives_late_opens_no_second_alert_but_a_second_name_does():
    live, by_address = Live(), sign(peer="192.0.2.1")
    named, other = (replace(sign(peer=name, minute=5), aliases=(by_address.key,)) for name in ("a.test", "b.test"))
    assert states(live.at(30, by_address) + live.at(35, named) + live.at(36, by_address)) == [(by_address.id, "open")]
    assert states(live.at(37, other)) == [(other.id, "open")]
    assert [(each.id, each.peer) for each in live.finish()] == [(by_address.id, "a.test"), (other.id, "b.test")]


def test_hooks_are_sent_alerts_only_and_the_close_of_all_that_opened(tmp_path):
    (allow := tmp_path / "allow").write_text("")
    live = Live(hooks=["hook"], allow=str(allow), include_all=True)
    assert len(live.at(30, BEACON, support())) == 2
    allow.write_text("bad.example")
    live.triage.reload()
    live.finish()
    assert posted(live.store, "hook") == OPEN + CLOSED


def flood_until(second, packets_per_s=1000):
    flood = found("ddos", "flood", peak_packets_per_s=packets_per_s, peak_bits_per_s=800 * packets_per_s)
    return replace(flood, end=NOON + timedelta(seconds=second), quiet_after=timedelta(seconds=80))


def test_only_a_hook_that_asks_gets_updates_and_they_do_not_pile_up():
    live, told = Live(hooks=["plain", Recipient("asks", update_every=timedelta(seconds=10))]), []
    for second in range(60):
        assert len(live.at(second / 60, flood_until(second, 1000 + second))) == (second == 0)
        while second < 30 and (letter := Outbox(live.store, "asks").peek()):
            told.append((letter.finding.details["peak_packets_per_s"], letter.finding.details.get("update")))
            Outbox(live.store, "asks").remove(letter)
    assert told == [(1000, None), (1010, True), (1020, True)]
    live.at(10)
    assert [[state for _, state in posted(live.store, hook)] for hook in ("asks", "plain")] == [["open", "closed"]] * 2


@pytest.mark.parametrize(("peak", "sent"), [(4999, []), (5000, ["open", "closed"])])
def test_a_hook_hears_of_a_flood_only_once_it_has_reached_the_least_size(peak, sent):
    live = Live(hooks=[Recipient("hook", {"packets_per_s": 5000, "bits_per_s": 1e9})])
    assert len(live.at(0, flood_until(1), BEACON)) == 2 and posted(live.store, "hook") == OPEN
    assert live.at(0.1, flood_until(5, peak)) == live.at(0.2, flood_until(9, peak)) == []
    assert len(live.at(10)) == 1 and [state for _, state in posted(live.store, "hook")] == sent


def test_a_guess_that_succeeds_later_is_told_at_once_and_is_not_forgotten():
    live, guess = Live(hooks=["hook"]), partial(found, "probe", "guessing", peer="10.0.0.2")
    live.at(30, guess())
    (news,) = live.at(31, guess(minute=1, succeeded=True))
    assert (news.kind, news.state, news.details["update"]) == ("break-in", "open", True)
    assert live.at(32, guess(minute=2)) == [] and live.finish()[0].kind == "break-in"
    assert [state for _, state in posted(live.store, "hook")] == ["open", "open", "closed"]


def test_an_allowed_alert_counts_once(tmp_path):
    (allow := tmp_path / "allow").write_text("bad.example")
    live = Live(allow=str(allow))
    assert live.at(30, BEACON) + live.at(31, sign(minute=1)) + list(live.triage.review()) + live.finish() == []
    assert live.triage.add_counts(InputReport(source="log", format=None, status="ok")).suppressed == {"bad.example": 1}


def test_a_crash_between_two_records_loses_neither(tmp_path):
    crashing = Live(Store(tmp_path)).triage.update([BEACON, second := sign(host="10.0.0.2")])
    next(crashing)
    crashing.close()
    live = Live(Store(tmp_path))
    assert [(each.id, each.details.get("repeat")) for each in live.resumed] == [(BEACON.id, True), (second.id, None)]
    assert live.at(30, BEACON, second) == []


def test_a_flood_that_is_read_again_under_another_key_is_the_same(tmp_path):
    flood = replace(found("ddos", "flood", vectors=["syn"]), quiet_after=timedelta(minutes=1))
    assert len(Live(Store(tmp_path)).at(40, flood)) == 1
    shifted = replace(flood, id="b", key="b", start=NOON - timedelta(seconds=5))
    other = replace(shifted, id="c", key="c", details={"vectors": ["http"]})
    assert states(Live(Store(tmp_path)).at(30, shifted, other)) == [("c", "open")]


def test_a_full_disk_stops_no_alert_and_all_are_stored_once_there_is_room(tmp_path):
    said = []
    live = Live(Store(tmp_path, said.append), hooks=["hook"])
    disk = live.store._home
    disk.execute("PRAGMA max_page_count = 1")
    many = [sign(host=f"10.0.1.{number}") for number in range(50)]
    assert len(live.at(30, *many)) == 50 and said == ["database or disk is full"]
    with pytest.raises(StateError, match="full"):
        live.store.return_to_disk()
    disk.execute("PRAGMA max_page_count = 100000")
    triaged(scanned := sign(host="10.0.2.1"), state=tmp_path)
    live.store.return_to_disk()
    assert threatsift.cases(scanned.id, state=tmp_path)
    later = Live(Store(tmp_path))
    assert (later.resumed, len(posted(later.store, "hook")), len(later.finish())) == ([], 50, 50)


def test_a_store_from_a_later_release_is_refused(tmp_path):
    sqlite3.connect(tmp_path / FILE_NAME).execute("PRAGMA user_version = 99").connection.close()
    with pytest.raises(StateError, match="version 99"):
        Store(tmp_path)
