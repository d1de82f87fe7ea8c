"""Model folders, findings and allow-lists from commit 9efbffc still mean what they did."""

import json
import re
from collections import defaultdict

import pytest

import threatsift
from tests.support import ROOT, run

RELEASED = ROOT / "tests" / "fixtures" / "released-9efbffc"
MODELS = sorted(folder.name for folder in (RELEASED / "models").iterdir())
# Scores have four decimals, and another processor may round the last one the other way.
TOLERANCE = 1.5e-4


@pytest.fixture(autouse=True)
def among_the_inputs(monkeypatch):
    """Records hold each input's name as it was given, and some ids depend on it."""
    monkeypatch.chdir(RELEASED / "inputs")


def stored(name):
    return [json.loads(line) for line in (RELEASED / "records" / f"{name}.jsonl").read_text().splitlines()]


def sources(records):
    return [record["source"] for record in records if record["type"] == "input"]


def scanned(inputs, models, **options):
    reports, folders = [], [RELEASED / "models" / name for name in models]
    findings = list(threatsift.scan(inputs, models=folders, include_all=True, on_input=reports.append, **options))
    return [json.loads(json.dumps(each.to_record())) for each in (*findings, *reports)]


def in_order(records):
    """By input and id, and thinned as the stored records were."""
    groups = defaultdict(list)
    for record in sorted(records, key=lambda record: (record["source"], record["type"], record.get("id"))):
        groups[record["source"], record["type"]].append(record)
    return [record for group in groups.values() for record in (group[::100] if len(group) > 1000 else group)]


def assert_kept(old, new, where):
    """Every old field is there with its value. New fields may appear at any depth."""
    if isinstance(old, dict):
        assert old.keys() <= new.keys(), where
        for name, value in old.items():
            assert_kept(value, new[name], f"{where}.{name}")
    elif isinstance(old, list):
        assert len(new) == len(old), where
        for position, (old_item, new_item) in enumerate(zip(old, new, strict=True)):
            assert_kept(old_item, new_item, f"{where}[{position}]")
    else:
        assert new == (pytest.approx(old, abs=TOLERANCE) if isinstance(old, float) else old), where


def as_released(record):
    """Undo the two intended changes: `c2` says what evidence it lacked, and a channel's name makes its id."""
    if record["type"] == "input" and re.fullmatch(r"c2 had no [\w ,]+ to go by", record["message"] or ""):
        return record | {"message": None}
    if record["type"] == "finding" and record["detector"] == "c2" and record["peer_names"]:
        return record | {"id": f"{record['subject']} {record['peer']}"}
    return record


def assert_same_records(old, new):
    old, new = in_order(map(as_released, old)), in_order(map(as_released, new))
    assert [(each["source"], each.get("id")) for each in new] == [(each["source"], each.get("id")) for each in old]
    assert any(record["type"] == "finding" for record in old)
    for old_record, new_record in zip(old, new, strict=True):
        assert_kept(old_record, new_record, f"{old_record['source']}: {old_record.get('subject', 'report')}")


@pytest.mark.slow
@pytest.mark.parametrize("name", MODELS)
def test_a_model_folder_gives_the_stored_records(name):
    old = stored(name)
    assert_same_records(old, scanned(sources(old), [name]))


@pytest.mark.slow
def test_the_command_writes_the_stored_records():
    """With a row model, whose findings the command writes by the block and not through `to_record`."""
    old = stored("ddos-rows")
    result = run("scan", *sources(old), "--all", "--format", "jsonl", "--model", RELEASED / "models" / "ddos-rows")
    assert_same_records(old, map(json.loads, result.stdout.splitlines()))


def test_the_allow_list_suppresses_what_it_did():
    old, models = stored("allowed"), ["ddos-traffic", "c2-bundled", "patch-commits", "page-pages"]
    new = scanned(sources(old), models, allow=RELEASED / "allow.txt")
    assert_same_records(old, new)

    lines = (RELEASED / "allow.txt").read_text().splitlines()
    entries = {line.partition("#")[0].strip() for line in lines} - {""}
    assert {entry for record in new for entry in record.get("suppressed", ())} == entries
