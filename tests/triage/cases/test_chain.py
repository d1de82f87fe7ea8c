"""The chain that a case tells, and the links between cases."""

import io
from dataclasses import replace
from datetime import timedelta

import pytest

from tests.triage.findings import NOON, cases_of, found, sign, support, triaged
from threatsift.cli.console import write_records
from threatsift.output.wording.case_text import pick_steps
from threatsift.output.writers import create_writer
from threatsift.records.findings import iso_time
from threatsift.records.settings import Settings
from threatsift.triage.cases.techniques import name_technique
from threatsift.triage.kinds import KINDS


def download(minute, name):
    time = iso_time(NOON + timedelta(minutes=minute))
    return {"time": time, "url": f"http://files.example/{name}", "name": name, "type": "program", "sha256": "ab" * 32}


DOWNLOADS = [download(-600, "browser.exe"), download(-2, "<b>\x1b.exe")]
MOVE = replace(
    found("spread", "lateral movement", peer="10.0.0.2", minute=60, targets=3, techniques=["T1569.002", "T1021.002"]),
    victims=("10.0.0.2", "10.0.0.3", "10.0.0.4"),
)
INCIDENT = (
    found("exfil", "upload", peer="drop.example", minute=120, downloads=DOWNLOADS),
    MOVE,
    sign(request="/gate", downloads=DOWNLOADS, host_name="DESK-7", host_user="ann"),
    sign(host="10.0.0.2", peer="second.example", minute=70),
)


def test_a_case_tells_the_chain_in_order_with_each_steps_techniques():
    case, _ = cases_of(*INCIDENT)
    assert case.title == (
        "Downloads a program, then checks in with bad[.]example, then moves to 3 hosts, then uploads to drop[.]example"
    )
    record = case.to_record()
    assert [(step["kind"], step["techniques"]) for step in record["chain"]] == [
        ("download", ["T1105"]),
        ("controller", ["T1071.001"]),
        ("lateral movement", ["T1569.002", "T1021.002"]),
        ("upload", ["T1048"]),
    ]
    assert record["downloads"] == [{**each, "bytes": None} for each in DOWNLOADS]


def test_a_download_of_long_before_is_listed_but_begins_no_story():
    (case,) = cases_of(sign(downloads=DOWNLOADS[:1]))
    assert (case.title, len(case.downloads)) == ("Checks in with bad[.]example", 1)


def test_a_host_that_was_moved_to_points_to_where_it_came_from():
    origin, reached = cases_of(*INCIDENT)
    assert reached.title == "Is reached from 10.0.0.1, then checks in with second[.]example"
    assert origin.related == (("10.0.0.2", "lateral movement", "went to"),)
    assert reached.related == (("10.0.0.1", "lateral movement", "came from"),)


def test_a_successful_guess_gives_its_victim_a_case():
    guess = replace(found("probe", "guessing", "192.0.2.9", "10.0.0.1", 22, succeeded=True), victims=("10.0.0.1",))
    victim, _ = cases_of(guess, sign(minute=60))
    assert victim.title == "Seems to have had a password guessed by 192.0.2.9, then checks in with bad[.]example"
    assert (victim.score, victim.related) == (1, (("192.0.2.9", "break-in", "came from"),))


def test_a_sensors_many_reports_do_not_bury_the_alerts():
    alerts = [sign(peer=f"n{number}.example") for number in range(7)]
    (case,) = cases_of(*alerts, *(support(port=port) for port in range(1, 20)))
    assert [sum(not step.alert for step in pick_steps(case, most)) for most in (8, 12)] == [1, 3]


def test_the_title_tells_of_the_strongest_scan():
    weak = found("probe", "scan", peer="203.0.113.4", score=0.6, ports=range(40))
    (case,) = cases_of(weak, found("probe", "scan", port=445, minute=10, targets=60, inside=True))
    assert case.title == "Scans port 445 on 60 inside hosts (and 1 other scan)"


@pytest.mark.parametrize("format", ["table", "html"])
def test_people_are_shown_the_downloads_and_techniques_as_harmless_text(format):
    writer = create_writer(format, stream := io.StringIO(), Settings(), print)
    write_records(triaged(*INCIDENT, cases=True), writer)
    writer.close()
    text = stream.getvalue()
    for words in ("hxxp://files[.]example/browser.exe", "ab" * 32, "T1569.002 Service Execution", "user ann"):
        assert words in text
    assert "\x1b" not in text and ("<b>" in text) == (format == "table")


def test_the_technique_of_every_kind_is_shown_with_its_name():
    assert name_technique(KINDS["message"].technique) == "T1566 Phishing"
    assert [id for id in filter(None, (kind.technique for kind in KINDS.values())) if name_technique(id) == id] == []
