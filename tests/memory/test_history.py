"""What `--state` remembers of traffic, however the logs come."""

import errno
import gzip
import os
import shutil
import signal
import stat
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from pathlib import Path
from threading import Event

import numpy as np
import polars as pl
import pytest

import threatsift
from tests.support import ROOT, read_flows, scanned
from tests.synthetic.beacons import CONTROLLER, HOST, beacon, write_log
from tests.synthetic.captures import START_S
from threatsift.memory.history import caps, catalog, parts, writer
from threatsift.memory.history.record_ids import hash_records, make_ids, pack_ids, unpack_ids
from threatsift.memory.view import MemoryView

DAY_S = 86_400


def remember(state, *inputs, **options):
    """Scan with one cheap detector, and return the messages on the folder itself."""
    _, reports = scanned(*inputs, state=state, **{"detectors": ["probe"], **options})
    return [(report.status, report.message) for report in reports if report.source == str(state)]


def count(state, **question):
    return sum(contact.connections for contact in threatsift.hunt(state=state, **question))


def list_days(state):
    return sorted(path.name for path in (state / "contacts").iterdir())


def write_to_full_disk(*_):
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def at(day):
    return (START_S + day * DAY_S) * 1_000_000


@pytest.fixture
def state(tmp_path):
    return tmp_path / "state"


@pytest.fixture
def log(tmp_path):
    def write(*rows, name="conn.json"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        return write_log(tmp_path / name, *rows)

    return write


def test_a_log_counts_once_when_it_grows_is_renamed_or_is_compressed(state, log, tmp_path):
    rows = beacon(300)
    for length in (100, 100, 250):
        remember(state, log(rows[:length]))
        assert count(state) == length
    (tmp_path / "old.gz").write_bytes(gzip.compress(log(rows).read_bytes()))
    remember(state, tmp_path / "old.gz", log(rows[120:], name="copy.json"), inside="203.0.113.0/24")
    [contact] = threatsift.hunt(state=state)
    assert (contact.host, contact.peer, contact.port, contact.connections) == (HOST, CONTROLLER, 443, 300)
    assert (contact.bytes_sent, contact.bytes_received) == rows.select("orig_bytes", "resp_bytes").sum().row(0)
    assert [contact.first.timestamp(), contact.last.timestamp()] == pytest.approx(rows["ts"][[0, -1]], abs=0.001)


@pytest.mark.slow
def test_any_overlapping_pieces_in_any_order_give_the_whole(state, log, tmp_path):
    rows = beacon(400, 600, servers=[f"203.0.113.{number}" for number in range(7)])
    remember(tmp_path / "whole", log(rows))
    for seed in range(6):
        remember(state, log(rows.sample(fraction=0.2, seed=seed)))
    remember(state, log(rows[1::2]), log(rows[::2], name="other.json"))
    assert list(threatsift.hunt(state=state)) == list(threatsift.hunt(state=tmp_path / "whole"))
    assert max(len(list(day.glob("*.parquet"))) for day in (state / "contacts").iterdir()) <= 4
    loads = [MemoryView(each).read_loads([HOST], at(9)) for each in (state, tmp_path / "whole")]
    assert loads[0].equals(loads[1])
    assert loads[0]["count"].sum() == 400


def test_equal_lines_of_one_log_all_count_but_only_once(state, log):
    rows = pl.concat([beacon(3)] * 4)
    for _ in range(2):
        remember(state, log(rows))
        assert count(state) == 12


def test_a_log_that_a_watch_followed_counts_once(state, log, monkeypatch):
    monkeypatch.setattr("threatsift.inputs.live.following._GRACE_S", 300)
    rows, stop = beacon(200), Event()
    stop.set()
    for length in (5, 150):
        path = log(rows[:length])
        list(threatsift.watch(follow=path, state=state, stop=stop, detectors=["probe"]))
    assert count(state) == 150
    remember(state, log(rows))
    assert count(state) == 200


def test_a_capture_counts_once_whichever_detectors_ran(state, data):
    capture = data / "traffic/malware/dreambot_2017-06-16.pcap.gz"
    remember(state, capture, detectors=["ddos"])
    contacts = list(threatsift.hunt(state=state))
    assert sum(contact.connections for contact in contacts) == read_flows(capture)[0].height
    assert any(contact.name and contact.connections for contact in contacts)
    remember(state, capture)
    assert list(threatsift.hunt(state=state)) == contacts


def test_a_state_inside_the_scanned_folder_is_no_input(state, log, tmp_path, tmp_path_factory):
    path = log(beacon())
    (allow := tmp_path_factory.mktemp("lists") / "allow.txt").write_text("192.0.2.1\n")
    for _ in range(2):
        reports = scanned(tmp_path, state=state, allow=allow)[1]
        assert [(each.source, each.status) for each in reports] == [(str(path), "ok")]
    assert catalog.Catalog.load(state).inputs[str(path)].format == "zeek-json"


def test_ids_never_change_since_they_are_stored():
    hashes = hash_records([np.array([1, 2])], pl.Series(["a.example", None]))
    ids, is_first = make_ids(np.array([at(0), at(0) + 5_000_000]), hashes, np.zeros(2, int))
    assert (ids.tolist(), is_first.all()) == ([9663939130319, 9665243917333], True)
    assert unpack_ids(pack_ids(ids)["gaps"]).tolist() == ids.tolist()


def test_old_days_expire_and_the_folder_keeps_its_number_of_days(state, log):
    remember(state, log(beacon(9)), keep_days=200)
    remember(state, log(beacon(9, start=START_S + 150 * DAY_S)))
    assert list_days(state) == ["2026-01-05", "2026-06-04"]
    [(status, message)] = remember(state, log(beacon(9, start=START_S + DAY_S)), keep_days=90)
    assert (status, list_days(state)) == ("ok", ["2026-06-04"])
    assert message.startswith("9 of the records were not remembered, because they are over 90 days older")


def test_a_wrong_time_makes_nothing_expire(state, log):
    times = [START_S + 200 * DAY_S, time.time() + 30 * DAY_S, 4e9]
    days = [beacon(2500, 1, start=START_S + day * DAY_S) for day in range(3)]
    [(_, message)] = remember(state, log(*days, beacon(3).with_columns(ts=pl.Series(times, dtype=float))))
    assert (count(state), message) == (
        7502,
        "1 of the records were not remembered, because their times cannot be right",
    )


def test_only_the_owner_can_read_it_and_nothing_is_stored_without_it(state, log, tmp_path):
    scanned(log(beacon()))
    assert [path.name for path in tmp_path.iterdir()] == ["conn.json"]
    remember(state, log(beacon()))
    assert {stat.S_IMODE(path.stat().st_mode) for path in [state, *state.rglob("*")]} == {0o600, 0o700}


@pytest.mark.parametrize(("victim", "most_rows"), [(HOST, 110), ("198.51.100.9", 310)])
def test_a_spoofed_flood_is_capped_and_counted(state, log, monkeypatch, victim, most_rows):
    monkeypatch.setattr(caps, "CAPS", dict(zip(caps.CAPS, (100, 300), strict=True)))
    monkeypatch.setattr(caps, "MOST_COUNTED", 1000)
    sources = [f"198.18.{number // 250}.{number % 250}" for number in range(8000)]
    path = log(beacon(8000, 0.01, host=sources, servers=(victim,)), beacon(20))
    for _ in range(2):
        [(status, message)] = remember(state, path)
        assert (status, message[:24]) == ("ok", f"{8010 - most_rows:,} of the connections")
        stored = pl.read_parquet(state / "contacts/*/*.parquet")
        assert stored.height <= most_rows
        assert stored["count"].sum() == pytest.approx(8020, rel=0.1)
        assert count(state, peer=CONTROLLER) == 20
    assert sum(path.stat().st_size for path in state.glob("contacts/*/*.ids")) < 12_000


@pytest.mark.slow
def test_a_failure_at_any_write_stores_all_or_nothing(state, log, monkeypatch):
    rows, sync = beacon(40), catalog.sync_to_disk
    remember(state, log(rows[:10]))
    for room in range(100):
        calls = iter(range(room))

        def sync_or_fail(path, calls=calls):
            if next(calls, None) is None:
                write_to_full_disk()
            sync(path)

        monkeypatch.setattr(parts, "sync_to_disk", sync_or_fail)
        found, reports = scanned(log(rows), state=state, detectors=["c2"])
        assert [finding.subject for finding in found] == [HOST]
        if reports[-1].status == "ok":
            break
        assert "No space left on device; scan these inputs again" in reports[-1].message
        assert (count(state), len(list(state.glob("contacts/*/*")))) == (10, 2)
    assert (room > 5, count(state)) == (True, 40)


def test_a_full_disk_bounds_what_waits(state, log, monkeypatch):
    catalog.open_history(state, None)
    monkeypatch.setattr(writer, "RECORDS_AT_ONCE", 10)
    monkeypatch.setattr(Path, "write_bytes", write_to_full_disk)
    logs = [log(beacon(20, host=f"10.0.0.{number}"), name=f"{name}/conn.json") for number, name in enumerate("abcde")]
    [(status, message)] = remember(state, *logs)
    assert status == "error"
    assert message.endswith("60 of the records were not remembered, because the history could not be saved")


def write_until_killed(state, folder):
    """Runs in a process of its own."""
    print(flush=True)
    for path in sorted(Path(folder).glob("*.json")):
        remember(state, path)
        print(flush=True)


@pytest.mark.slow
def test_the_writer_may_be_killed_at_any_moment(state, log, tmp_path):
    logs = [log(beacon(10, host=f"10.0.0.{number}"), name=f"{number:02}.json") for number in range(12)]
    code = f"from tests.memory.test_history import *; write_until_killed({str(state)!r}, {str(tmp_path)!r})"
    random = np.random.default_rng(0)
    for finished in range(2, 2 + int(os.environ.get("KILLS", "2"))):
        with subprocess.Popen([sys.executable, "-c", code], cwd=ROOT, stdout=subprocess.PIPE) as process:
            for _ in range(min(finished, 11)):
                process.stdout.readline()
            time.sleep(random.uniform(0, 0.15))
            process.send_signal(signal.SIGKILL)
        assert count(state) == 10 * len(list(threatsift.hunt(state=state)))
        assert (
            count(state) == MemoryView(state).read_loads([f"10.0.0.{each}" for each in range(12)], at(1))["count"].sum()
        )
    remember(state, *logs)
    assert count(state) == 120
    assert len(list(state.rglob("*.parquet"))) == len(catalog.Catalog.load(state).parts)


def test_a_reader_keeps_its_files_while_they_are_merged(state, log):
    remember(state, log(beacon(10)))
    with catalog.read_history(state) as earlier:
        for number in range(5):
            remember(state, log(beacon(10, host=f"10.0.0.{number}")))
        assert set(earlier.parts).isdisjoint(catalog.Catalog.load(state).parts)
        assert MemoryView(state, catalog=earlier).look_up([CONTROLLER], at(1))["hosts"].to_list() == [1]
    catalog.tidy_history(state)
    assert not any((state / part.path).exists() for part in earlier.parts)


def test_damage_is_named_and_can_be_mended(state, log):
    path = log(beacon(10), beacon(10, start=START_S + DAY_S))
    remember(state, path)
    part = next(state.glob("contacts/2026-01-05/*.parquet"))
    part.write_bytes(part.read_bytes()[:-100])
    with pytest.raises(threatsift.StateError, match=f"{part.name} is damaged. Delete that file"):
        count(state)
    part.unlink()
    remember(state, path)
    assert count(state) == 20
    for content, cause in (("[", "is damaged"), ('{"version": 2}', "has version 2"), (None, "but no history.json")):
        (state / "history.json").write_text(content) if content else (state / "history.json").unlink()
        with pytest.raises(threatsift.StateError, match=cause):
            remember(state, path)
    assert len(list(state.glob("contacts/*/*.parquet"))) == 2


@pytest.mark.slow
def test_workers_store_what_one_process_does(state, log, tmp_path):
    logs = [
        log(beacon(50, host=f"10.0.0.{number % 3}"), name=f"{name}/conn.json") for number, name in enumerate("abcdef")
    ]
    remember(state, *logs, jobs=2)
    remember(tmp_path / "alone", *logs)
    assert list(threatsift.hunt(state=state)) == list(threatsift.hunt(state=tmp_path / "alone"))
    assert count(state) == 150


def test_the_view_holds_only_earlier_days(state, tmp_path):
    for day in (2, 0, 1):
        rows = pl.concat([beacon(6, start=START_S + day * DAY_S, host=f"10.0.0.{each}") for each in range(day + 1)])
        (folder := tmp_path / "abc"[day]).mkdir()
        write_log(folder / "conn.log", rows, beacon(2, start=START_S + day * DAY_S, servers=("10.0.0.9",), port=445))
        write_log(
            folder / "ssl.log", rows.select("ts", "^id.*$", server_name=pl.lit("a.qzx.example"), established=True)
        )
        remember(state, folder)
    view = MemoryView(state)
    assert [view.count_days(at(day)) for day in range(4)] == [0, 1, 2, 3]
    known = view.look_up(["A.qzx.example", "b.qzx.example", CONTROLLER, "192.0.2.1", None], at(2))
    assert known.select("days", "hosts", "site_days", "site_hosts").rows() == [
        (2, 2, 2, 2), (0, 0, 2, 2), (2, 2, 2, 2), (0, 0, 0, 0), (0, 0, 0, 0),
    ]  # fmt: skip
    assert known["first_us"].to_list() == [*(first := [int(beacon(6)["ts"][0]) * 1_000_000]), None, *first, None, None]
    assert view.look_up([CONTROLLER], at(0))["first_us"].to_list() == [None]
    pairs = [("10.0.0.0", "a.qzx.example"), ("10.0.0.1", CONTROLLER), (HOST, "10.0.0.9"), ("10.0.0.9", HOST)]
    totals = view.read_contacts(pairs, at(2)).group_by("host").agg(pl.col("count").sum())
    assert dict(totals.rows()) == {"10.0.0.0": 12, "10.0.0.1": 6, HOST: 4}
    assert view.read_contacts(pairs, at(2), days=1)["count"].sum() == 14
    assert view.find_usual_loads(["10.0.0.9", "10.9.9.9"], at(2)).select("host", "days", "packets_per_s").rows() == [
        ("10.0.0.9", 2, pytest.approx(16 / 3600))
    ]
    # In Honolulu the day begins at 10:00 UTC.
    moment = int(datetime(2026, 1, 6, 9, tzinfo=UTC).timestamp() * 1e6)
    assert (view.count_days(moment), MemoryView(state, "Pacific/Honolulu").count_days(moment)) == (1, 0)


def test_a_peer_s_days_and_hosts_are_counted_over_months(state, log):
    days = [0, 1, 40, 61, 62, 63, 80]
    crowd = beacon(30, start=START_S + 81 * DAY_S, host=[f"10.0.1.{each}" for each in range(30)])
    remember(state, log(*(beacon(2, start=START_S + day * DAY_S, host=f"10.0.0.{day % 4}") for day in days), crowd))
    view = MemoryView(state)
    known = [view.look_up([CONTROLLER], at(day)).select("days", "hosts").row(0) for day in (82, 0, 2, 62, 63, 81)]
    assert known == [(8, 20), (0, 0), (2, 2), (4, 2), (5, 3), (7, 4)]


def test_the_saved_index_of_peers_follows_the_history(state, log):
    def look_up():
        return MemoryView(state).look_up([CONTROLLER], at(60)).select("days", "hosts").row(0)

    def add_day(day):
        remember(state, log(beacon(2, start=START_S + day * DAY_S, host=f"10.0.0.{day}")))

    for day in (0, 20):
        add_day(day)
    assert look_up() == (2, 2)
    [saved] = state.glob("index/*")
    assert stat.S_IMODE(saved.stat().st_mode) == 0o600
    saved.write_bytes(saved.read_bytes()[:-100])
    assert look_up() == (2, 2)
    # The next day belongs to the saved block.
    add_day(1)
    assert look_up() == (3, 3) and not saved.exists()
    shutil.rmtree(state / "seen/2026-01-05")
    assert look_up() == (2, 2)


def test_a_watch_outlasts_a_full_disk_and_can_be_searched_meanwhile(state, log, monkeypatch, caplog):
    monkeypatch.setattr("threatsift.engine.watch.checkpoints.SAVE_EVERY_S", 0.05)
    rows, stop, has_room, sync = beacon(40), Event(), Event(), parts.sync_to_disk
    monkeypatch.setattr(parts, "sync_to_disk", lambda path: sync(path) if has_room.is_set() else write_to_full_disk())
    path = log(rows[:1])
    has_room.set()

    def wait_until(condition):
        deadline = time.monotonic() + 120
        while not condition():
            assert time.monotonic() < deadline and not running.done()
            time.sleep(0.02)

    with ThreadPoolExecutor() as pool:
        running = pool.submit(list, threatsift.watch(follow=path, state=state, stop=stop, detectors=["probe"]))
        try:
            wait_until((state / "state.zip").exists)
            has_room.clear()
            with path.open("a") as file:
                file.write(rows[1:].write_ndjson())
            wait_until(lambda: "No space left on device; the watch goes on" in caplog.text)
            has_room.set()
            wait_until(lambda: catalog.Catalog.load(state).parts and count(state) == 40)
        finally:
            has_room.set()
            stop.set()
    running.result()
    remember(state, path)
    assert count(state) == 40


def test_logins_and_connections_are_remembered_in_one_scan(tmp_path, state):
    login = "2026-01-05T10:00:00+00:00 gate sshd[7]: Failed password for root from 10.0.0.9 port 50000 ssh2\n"
    (tmp_path / "auth.log").write_text(login)
    assert remember(state, tmp_path / "auth.log", write_log(tmp_path / "conn.log", beacon(5))) == []
    assert (count(state, host="10.0.0.9"), count(state, peer=CONTROLLER)) == (1, 5)
