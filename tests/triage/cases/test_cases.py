"""Cases."""

import json
import random
from dataclasses import replace

import polars as pl
import pytest

import threatsift
from tests.support import ROOT, records, run, watch_records
from tests.synthetic.beacons import beacon, write_log
from tests.triage.findings import Live, cases_of, found, sign, support, triaged
from threatsift import Case, InputReport
from threatsift.models.folder import WEIGHTS, load_model, save_model
from threatsift.triage.cases import joining

OFFICE, BEACON = ROOT / "examples/office", ROOT / "examples/beacon.conn.json"


def scanned_cases(*inputs, **options):
    return [each for each in threatsift.scan(*inputs, cases=True, **options) if isinstance(each, Case)]


def test_independent_kinds_raise_the_score_and_repeats_do_not():
    (one,) = cases_of(sign(score=1))
    (repeated,) = cases_of(*(sign(peer=f"{name}.example", score=1) for name in "abc"))
    (two,) = cases_of(sign(score=0.5), found("probe", "scan", port=445, minute=10, score=0.5))
    assert one.score == repeated.score < two.score
    assert repeated.title.endswith("[.]example and 2 others") and len(repeated.findings) == 3
    assert two.title == "Checks in with bad[.]example, then scans port 445"


def test_a_listed_controller_is_told_once():
    (same,) = cases_of(sign(), found("intel", "listed", peer="bad.example"))
    (other,) = cases_of(sign(), found("intel", "listed", peer="worse.example"))
    assert (same.title, same.score) == ("Checks in with bad[.]example (listed)", other.score)
    assert other.title == "Checks in with bad[.]example, and matches the indicator worse[.]example"


def test_a_guess_that_seems_to_have_succeeded_ranks_first():
    busy = [sign(score=1), *(found("x", verdict, score=1) for verdict in ("scan", "tunnel", "listed", "guessing"))]
    guess = found("probe", "guessing", "192.0.2.9", "10.0.0.2", 22, score=0.6, succeeded=True)
    first, _ = cases_of(*busy, guess)
    assert (first.subject, first.title) == ("192.0.2.9", "Guesses passwords on 10.0.0.2 and seems to get in")


def test_supporting_evidence_raises_a_case_but_makes_none():
    assert triaged(support(), cases=True) == [] and cases_of(support(), include_all=True) == []
    alert, case = triaged(support(), sign(), cases=True)
    assert case.score > cases_of(sign())[0].score and case.title.endswith("also reported by Suricata")
    assert case.findings == (alert.id,) and {step["sensor"] for step in case.to_record()["timeline"]} == {
        None,
        "Suricata",
    }
    assert len(cases_of(support(), sign(), include_all=True)[0].findings) == 2


def test_an_address_has_a_new_case_for_another_machine_and_after_a_long_pause():
    assert len(cases_of(sign(host_mac="a"), found("probe", "scan", minute=90))) == 1
    for later in ({"minute": 90, "host_mac": "b"}, {"minute": 20_000}):
        assert len({case.id for case in cases_of(sign(host_mac="a"), found("probe", "scan", **later))}) == 2


def test_the_order_of_findings_does_not_matter():
    findings = [sign(host=f"10.0.0.{n % 5}", peer=f"n{n % 7}.example", minute=n % 3) for n in range(30)]
    expected = cases_of(*findings)
    random.Random(0).shuffle(findings)
    assert [(each.id, each.title, each.related) for each in cases_of(*findings)] == [
        (each.id, each.title, each.related) for each in expected
    ]


def test_a_full_table_keeps_the_highest_cases(monkeypatch):
    monkeypatch.setattr(joining, "MOST_FINDINGS", 100)
    many = [sign(host=f"10.1.{n // 250}.{n % 250}", score=0.6) for n in range(1000)]
    kept = cases_of(sign(), *many, *(sign(peer=f"n{n}.example", score=0.7) for n in range(300)))
    assert len(kept) <= 100 and kept[0].subject == "10.0.0.1" and len(kept[0].findings) == joining.MOST_OF_A_KIND
    assert {len(case.related) for case in cases_of(*many[:40])} == {joining.MOST_RELATED}


def test_what_the_limits_keep_out_of_cases_is_counted(monkeypatch):
    report = InputReport(source="log", format="zeek", status="ok")
    *_, counted, _ = triaged(*(sign(peer=f"n{n}.example") for n in range(53)), report, cases=True)
    assert (list(counted.dropped.values()), counted.status) == ([3], "ok")
    monkeypatch.setattr(joining, "MOST_FINDINGS", 10)
    given = triaged(*(sign(host=f"10.1.0.{n}") for n in range(11)), report, cases=True)
    assert list(given[11].dropped.values()) == [5] and len(given[12:]) == 6


def test_a_live_case_is_given_whenever_it_changes():
    live = Live(detectors=["c2"], cases=True)
    records = live.at(30, sign()) + live.at(31, sign()) + live.at(32, sign(host="10.0.0.2"))
    records += live.at(33, found("probe", "scan", minute=3)) + live.at(24 * 60 + 40, sign(host="10.0.0.2", minute=60))
    given = [each for each in records if isinstance(each, Case)]
    assert [(each.subject[-1], each.state, len(each.kinds), len(each.related)) for each in given] == [
        ("1", "open", 1, 0), ("2", "open", 1, 1), ("1", "open", 1, 1), ("1", "open", 2, 1), ("1", "open", 2, 1),
        ("1", "closed", 2, 1),
    ]  # fmt: skip
    assert len({each.id for each in given}) == 2


def test_watch_ends_on_the_case_that_scan_gives():
    *_, last = (each for each in watch_records(BEACON, cases=True) if isinstance(each, Case))
    assert [last] == scanned_cases(BEACON)


@pytest.mark.slow
def test_the_office_example(tmp_path):
    first, *others = scanned_cases(OFFICE)
    assert (first.subject, first.title) == (
        "10.1.0.28",
        "Checks in with cdn-metrics-sync[.]example, then scans port 445",
    )
    assert {case.subject: [each.subject for each in case.related] for case in others if case.related} == {
        "10.1.0.22": ["10.1.0.23", "10.1.0.25"],
        "10.1.0.23": ["10.1.0.22", "10.1.0.25"],
        "10.1.0.25": ["10.1.0.22", "10.1.0.23"],
    }
    assert (others[-1].subject, others[-1].title) == ("192.0.2.66", "Guesses passwords on 10.0.0.16")
    (tmp_path / "allow").write_text("cdn-metrics-sync.example\n10.1.0.22\n")
    left = {case.subject: case for case in scanned_cases(OFFICE, allow=tmp_path / "allow")}
    assert left["10.1.0.28"].title == "Scans port 445" and "10.1.0.22" not in left
    assert [each.subject for each in left["10.1.0.23"].related] == ["10.1.0.25"]


@pytest.mark.slow
def test_every_planted_host_of_the_office_day_is_among_the_first_cases(data):
    truth = json.loads((data / "office-day/truth.json").read_text())
    first = {case.subject for case in scanned_cases(data / "office-day")[:15]}
    assert first >= {*truth["planted_inside_hosts"], truth["guesser"]["host"]}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("leases", "name"),
    [
        ([(-900, "a", "EARLIER"), (-60, "b", "THEN"), (600, "c", "LATER")], "THEN"),
        ([(-900, "a", "EARLIER"), (-60, "b", None)], None),
        ([(-900, "a", "SAME"), (-60, "a", None)], "SAME"),
        ([(600, "a", "RENEWED")], "RENEWED"),
        ([(90_000, "a", "TOMORROW")], None),
    ],
)
def test_a_host_is_named_by_the_lease_that_held_at_the_time(tmp_path, leases, name):
    write_log(tmp_path / "conn.log", flows := beacon(24, 90, 0.1))
    rows = (
        {"ts": flows["ts"].min() + at, "uids": ["C1"], "assigned_addr": "10.1.2.3", "mac": mac, "host_name": host}
        | {"lease_time": 3600.0, "msg_types": ["ACK"]}
        for at, mac, host in leases
    )
    (tmp_path / "dhcp.log").write_text("".join(json.dumps(row) + "\n" for row in rows))
    assert [case.host_name for case in scanned_cases(tmp_path)] == [name]


@pytest.mark.parametrize(("model", "side"), [("intrusion-cic", "src_ip"), ("ddos-table", "dst_ip")])
def test_rows_give_a_case_with_the_highest_row_of_each_host(model, side, tmp_path):
    # No row of this day alerts at the bundled threshold.
    bundled = load_model(model)
    save_model(
        replace(bundled, folder=tmp_path / model, threshold=0.05), {WEIGHTS: (bundled.folder / WEIGHTS).read_bytes()}
    )
    model = str(tmp_path / model)
    findings = list(threatsift.scan(OFFICE / "conn.log.gz", models=[model]))
    rows = pl.DataFrame([{"host": each.details[side], "score": each.score} for each in findings])
    highest = dict(rows.group_by("host").max().rows())
    given = scanned_cases(OFFICE / "conn.log.gz", models=[model])
    assert len(findings) > len(given) >= min(len(highest), 200)
    assert all([each.score for each in case.timeline] == [highest[case.subject]] for case in given)


@pytest.mark.slow
def test_the_command():
    result = run("scan", OFFICE, "--cases", "--format", "jsonl")
    ids = [id for case in records(result, "case") for id in case["findings"]]
    assert result.returncode == 1 and sorted(ids) == sorted(
        each["id"] for each in records(result, "finding") if each["alert"]
    )
    table = run("scan", OFFICE).stdout
    assert "then scans port 445" in table.splitlines()[2] and table.count("POSTs that no web page prompted") == 1
    assert run("scan", OFFICE, "--cases", "--format", "csv").returncode == 2
