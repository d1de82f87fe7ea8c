"""The store stays whole when its writer is killed, and when its disk is full."""

import json
import os
import random
import resource
import subprocess
import sys
import time
from contextlib import contextmanager

import pytest

import threatsift
from tests.support import ROOT
from tests.triage.busy_writer import ALERTS
from tests.triage.findings import Live, sign, triaged
from threatsift import InputReport, StateError
from threatsift.memory.store.database import Store
from threatsift.memory.store.marks import MarkTable

MANY = [sign(host=f"10.0.1.{number}") for number in range(200)]


@pytest.mark.slow
def test_a_writer_that_is_killed_at_random_moments_loses_nothing(tmp_path):
    folder, hook_file, said = tmp_path / "state", tmp_path / "hook", []
    chance = random.Random(os.environ.get("KILL_SEED", 0))
    program = [sys.executable, "-m", "tests.triage.busy_writer", folder, hook_file]
    for _ in range(8):
        with subprocess.Popen(
            program, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True, cwd=ROOT
        ) as writer:
            said += [writer.stdout.readline() for _ in range(chance.randint(1, 8))]
            time.sleep(chance.uniform(0, 0.02))
            writer.kill()
            said += writer.stdout.readlines()
        store = Store(folder)
        assert store.read("PRAGMA integrity_check") == [("ok",)]
        marked = {mark.scope.host for mark in MarkTable(store).list_all()}
        assert marked >= {line.split()[0] for line in said if "marked" in line}
    said += subprocess.run(program, capture_output=True, text=True, cwd=ROOT, check=True).stdout.splitlines()
    written = [tuple(line.split()) for line in said if line.startswith("10.0.0.")]
    hooked = [(each["subject"], each["state"]) for each in map(json.loads, hook_file.read_text().splitlines())]
    for told in (written, hooked):
        for host in (f"10.0.0.{number}" for number in range(ALERTS)):
            assert [state for subject, state in dict.fromkeys(told) if subject == host] == ["open", "closed"]
        assert len(told) <= 2 * ALERTS + 8
    assert store.read("SELECT count(*) FROM alerts") == [(2 * ALERTS,)]


@contextmanager
def limit_files(size):
    """Have the system refuse to write beyond this offset of any file, as a disk that fills up does."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.parametrize("room", [33_000, 100_000, 250_000])
def test_a_scan_on_a_full_disk_reports_all_and_leaves_the_store_as_it_was(tmp_path, room):
    triaged(sign(), state=tmp_path)
    with limit_files(room):
        *findings, report = triaged(*MANY, state=tmp_path)
    assert [each.id for each in findings] == [each.id for each in MANY]
    assert isinstance(report, InputReport) and report.status == "error" and "were stored" in report.message
    assert len(threatsift.cases(state=tmp_path)) == 1
    assert len(triaged(*MANY, state=tmp_path)) == 200 and len(threatsift.cases(state=tmp_path)) == 201


def test_on_a_full_disk_cases_are_listed_and_a_mark_is_refused(tmp_path):
    live = Live(Store(tmp_path))
    live.at(30, sign())
    with limit_files(1):
        assert len(threatsift.cases(state=tmp_path)) == 1
        with pytest.raises(StateError, match=r"cannot be used: .*disk is full"):
            threatsift.mark(sign().id, "benign", state=tmp_path)


def test_a_watch_on_a_full_disk_reports_all_and_stores_it_once_there_is_room(tmp_path):
    said = []
    live = Live(Store(tmp_path, said.append), cases=True)
    with limit_files(100_000):
        assert len([each for finding in MANY[:30] for each in live.at(30, finding) if hasattr(each, "alert")]) == 30
        with pytest.raises(StateError):
            live.store.return_to_disk()
    live.store.return_to_disk()
    assert len(said) == 1 and len(threatsift.cases(state=tmp_path)) == 30
