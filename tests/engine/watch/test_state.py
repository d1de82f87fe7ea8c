"""`watch --state`, a followed Zeek folder, and lists that are read again."""

import gzip
import json
import os
import signal
import socket
import stat
import struct
import subprocess
import time
from queue import Queue
from threading import Event, Thread

import polars as pl
import pytest

import threatsift
from tests.support import COMMAND, run, watched
from tests.synthetic.beacons import CONTROLLER, HOST, beacon, flood
from tests.synthetic.captures import START_S
from threatsift.records.state import State


def tsv(rows):
    return "#separator \\x09\n#path\tconn\n#fields\t" + rows.write_csv(separator="\t")


def append(log, rows):
    with log.open("a") as file:
        file.write(rows.write_csv(separator="\t", include_header=False))


def later(seconds):
    return beacon(1, 1, start=START_S + seconds, host="10.9.9.9", servers=("10.9.9.8",))


def handshakes(rows):
    return rows.select("ts", "^id.*$", server_name=pl.lit("qzx.example"), established=True)


def run_once(follow, state, **options):
    """What a watch reports of the rows that are there, and its report."""
    reports, stop = [], Event()
    stop.set()
    found = list(threatsift.watch(follow=follow, state=state, stop=stop, on_input=reports.append, **options))
    return found, reports[0]


def told(found):
    return [(each.subject, each.state) for each in found]


@pytest.fixture(autouse=True)
def patience(monkeypatch):
    monkeypatch.setattr("threatsift.inputs.live.following._GRACE_S", 300)


@pytest.fixture
def zeek(tmp_path):
    """The folders of ZeekControl."""
    (tmp_path / "spool/zeek").mkdir(parents=True)
    (tmp_path / "logs/2026-03-16").mkdir(parents=True)
    (tmp_path / "logs/current").symlink_to(tmp_path / "spool/zeek")
    return tmp_path / "logs/current"


def archive(log, name):
    (log.parent.parent / "2026-03-16" / name).write_bytes(gzip.compress(log.read_bytes()))
    log.unlink()


def test_a_beacon_keeps_its_history_and_archived_rows_are_read(zeek, tmp_path):
    rows, log, state = beacon(60), zeek / "conn.log", tmp_path / "state"
    (zeek.parent / "2026-03-16/conn.07:00:00-08:00:00.log.gz").write_bytes(gzip.compress(tsv(later(-9)).encode()))
    log.write_text(tsv(rows[:3]))
    assert run_once(zeek, state, detectors=["c2"])[0] == []
    append(log, rows[3:6])
    archive(log, "conn.08:00:00-09:00:00.log.gz")
    log.write_text(tsv(rows[6:57]))
    archive(log, "conn.09:00:00-10:00:00.log.gz")
    (zeek.parent / "2026-03-16/conn-summary.09:00:00-10:00:00.log").write_text("no rows\n")
    log.write_text(tsv(rows[57:]))
    (opened,), report = run_once(zeek, state, detectors=["c2"])
    assert (opened.subject, opened.state, report.records, report.status) == (HOST, "open", 57, "ok")
    assert opened.start.timestamp() == pytest.approx(rows["ts"][0])

    found, report = run_once(zeek, state, detectors=["c2"])
    assert (found, report.records, report.status) == ([], 0, "ok")
    append(log, later(200_000))
    assert [(each.id, each.state) for each in run_once(zeek, state, detectors=["c2"])[0]] == [(opened.id, "closed")]
    assert {stat.S_IMODE(path.stat().st_mode) for path in state.rglob("*")} == {0o600, 0o700}
    assert stat.S_IMODE(state.stat().st_mode) == 0o700


@pytest.mark.parametrize("rotation", ["renamed", "copied and emptied", "deleted"])
def test_rotation_beside_the_log_while_stopped(tmp_path, rotation):
    rows, log, options = beacon(9), tmp_path / "conn.log", {"detectors": ["ddos"]}
    whole = tsv(rows[:5])
    log.write_text(whole[: len(tsv(rows[:2])) + 7])
    assert run_once(log, tmp_path / "state", **options)[1].records == 2
    log.write_text(whole)
    if rotation == "renamed":
        log.rename(tmp_path / "conn.log.1")
    elif rotation == "copied and emptied":
        (tmp_path / "conn.log.1").write_text(whole)
    log.write_text(tsv(rows[5:]))
    report = run_once(log, tmp_path / "state", **options)[1]
    assert (report.records, report.status) == ((4, "partial") if rotation == "deleted" else (7, "ok"))


def test_a_log_that_appears_later_names_the_controller(zeek, tmp_path):
    rows = beacon(60)
    (zeek / "conn.log").write_text(tsv(rows[:2]))
    run_once(zeek.parent, tmp_path / "state")
    append(zeek / "conn.log", rows[2:])
    handshakes(rows).write_ndjson(zeek / "ssl.log")
    (found,), report = run_once(zeek.parent, tmp_path / "state")
    assert (found.peer_names, report.records) == (("qzx.example",), 118)


def test_a_backlog_of_events_does_not_move_the_clock_past_the_connections(zeek, tmp_path):
    rows = beacon(60)
    (zeek / "conn.log").write_text(tsv(rows[:57]))
    assert told(run_once(zeek, tmp_path / "state")[0]) == [(HOST, "open")]
    handshakes(pl.concat([later(3000), beacon(20, 1, start=START_S + 200_000)])).write_ndjson(zeek / "ssl.log")
    append(zeek / "conn.log", rows[57:])
    assert run_once(zeek, tmp_path / "state")[0] == []


@pytest.mark.slow
def test_the_table_counts_the_alerts_that_stay_open(tmp_path):
    result = run("watch", "-", "--state", tmp_path, "--detector", "c2", input=tsv(beacon(60)).encode())
    assert "1 alert in 1 input" in result.stdout and "CLOSED" not in result.stdout and result.returncode == 1


@pytest.mark.slow
def test_a_collector_keeps_its_flood_open_across_a_restart(tmp_path, caplog):
    def collect(payloads, wait_s):
        stop = Event()

        def send():
            while not (said := [line for line in caplog.messages if "127.0.0.1:" in line]):
                time.sleep(0.01)
            with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as sender:
                for payload in payloads:
                    sender.sendto(payload, ("127.0.0.1", int(said[0].rpartition(":")[2])))
            stop.wait(wait_s)
            stop.set()

        caplog.clear()
        Thread(target=send, daemon=True).start()
        for finding in threatsift.watch(listen=0, state=tmp_path, stop=stop, detectors=["ddos"]):
            stop.set()
            yield finding

    def netflow5(count, at_s):
        header = struct.pack("!HHIIIIBBH", 5, 30, 10_000, at_s, 0, 0, 0, 0, 0)
        for first in range(0, count, 30):
            senders = (0xC6120000 + number for number in range(first, first + 30))
            fields = (0x0A000001, 0, 0, 0, 1, 40, 9000, 9000, 4000, 80, 2, 6)
            yield header + b"".join(struct.pack("!IIIHHIIIIHHxBB9x", sender, *fields) for sender in senders)

    assert told(collect(netflow5(3000, int(time.time())), 15)) == [("10.0.0.1", "open")]
    assert told(collect(netflow5(3000, int(time.time())), 3)) == []
    assert "keeps 1 alert open" in caplog.text


@pytest.mark.slow
def test_a_running_watch_follows_current_to_a_new_folder(zeek):
    (zeek / "conn.log").write_text(tsv(flood("10.0.0.1", START_S)))
    reports, stop = [], Event()
    found = threatsift.watch(follow=zeek, stop=stop, detectors=["ddos"], on_input=reports.append)
    assert next(found).subject == "10.0.0.1"
    append(zeek / "conn.log", later(3))
    archive(zeek / "conn.log", "conn.08:00:00-09:00:00.log.gz")
    (zeek.parent / "2026-03-16/conn.09:00:00-10:00:00.log.gz").write_bytes(gzip.compress(tsv(later(4)).encode()))
    (moved := zeek.resolve().with_name("logger")).mkdir()
    flood("10.0.0.2", START_S + 20).write_ndjson(moved / "conn.log")
    zeek.unlink()
    zeek.symlink_to(moved)
    assert next(found).subject == "10.0.0.2"
    stop.set()
    assert ([each.state for each in found], reports[0].records, reports[0].status) == (["closed"] * 2, 6002, "ok")


def test_a_reloaded_indicator_list_matches_later_rows(zeek, tmp_path):
    (intel := tmp_path / "bad.txt").write_text("198.51.100.9\n")
    (log := zeek / "conn.log").write_text(tsv(beacon(2, servers=("198.51.100.9",))))
    stop, reload = Event(), Event()
    found = threatsift.watch(follow=zeek, stop=stop, reload=reload, intel=intel, detectors=["intel"])
    assert "198.51.100.9" in next(found).peer
    intel.write_text(f"{CONTROLLER}\n")
    reload.set()
    append(log, beacon(2, start=START_S + 300))
    stop.set()
    assert any(CONTROLLER in each.peer for each in found)


def test_changed_options_release_what_was_allowed_and_close_what_no_longer_runs(zeek, tmp_path):
    (zeek / "conn.log").write_text(tsv(beacon(60)))
    (allow := tmp_path / "allow").write_text(CONTROLLER)
    assert run_once(zeek, tmp_path / "state", allow=allow, detectors=["c2"])[0] == []
    finding, case = run_once(zeek, tmp_path / "state", detectors=["c2"], cases=True)[0]
    assert told([finding, case]) == [(HOST, "open")] * 2
    append(zeek / "conn.log", later(4000))
    found = run_once(zeek, tmp_path / "state", detectors=["ddos"], cases=True)[0]
    assert [(each.id, each.state) for each in found] == [(finding.id, "closed"), (case.id, "closed")]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [("state.zip", b"PK junk", "damaged"), ("state.zip", State(3).to_bytes(), "version 3"),
     ("state.zip", State(1).to_bytes(), "damaged"), ("reported.jsonl", b"junk\n", "damaged"),
     ("memory.sqlite", b"junk" * 1000, "damaged")],
    ids=["junk", "newer", "hollow", "journal", "store"],
)  # fmt: skip
def test_a_state_that_cannot_be_read_is_left_as_it_is(zeek, tmp_path, name, content, cause):
    (tmp_path / "state").mkdir()
    (tmp_path / "state" / name).write_bytes(content)
    with pytest.raises(threatsift.StateError, match=f"{cause}.*move the folder away"):
        run_once(zeek, tmp_path / "state")
    assert (tmp_path / "state" / name).read_bytes() == content


def test_what_opened_after_the_last_save_is_closed_if_its_traffic_is_gone(zeek, tmp_path):
    (log := zeek / "conn.log").write_text(tsv(flood("10.0.0.1", START_S)))
    (tmp_path / "state").mkdir()
    opened = run_once(zeek, tmp_path / "other", detectors=["ddos"])[0][0]
    entry = json.dumps({"number": 1, "at_us": START_S * 10**6, "finding": opened.to_record()})
    (tmp_path / "state/reported.jsonl").write_text(f"{entry}\n{entry[:50]}")
    log.write_text(tsv(later(300)))
    found = run_once(zeek, tmp_path / "state", detectors=["ddos"])[0]
    assert [(each.id, each.state) for each in found] == [(opened.id, "closed")]


@pytest.mark.slow
@pytest.mark.skipif(os.name != "posix", reason="needs signals")
def test_a_killed_watch_reports_nothing_twice_and_a_running_one_reloads(zeek, tmp_path):
    log, state, allow = zeek / "conn.log", tmp_path / "state", tmp_path / "allow"
    log.write_text(tsv(flood("10.0.0.1", START_S)))
    allow.write_text("10.0.0.2\n")
    command = [*COMMAND, "watch", "--follow", zeek, "--state", state, "--allow", allow, "--detector", "ddos"]
    process = subprocess.Popen([*command, "--format", "jsonl"], stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    lines = Queue()
    Thread(target=lambda: list(map(lines.put, process.stdout)), daemon=True).start()

    def expect(*words):
        while b"judged so far" in (line := lines.get(timeout=300)) or b"waiting for the compiler" in line:
            pass
        assert all(word.encode() in line for word in words), line

    try:
        expect("10.0.0.1", '"open"')
        with pytest.raises(threatsift.UsageError, match="another watch"):
            run_once(zeek, state)
        allow.write_text("not an entry\n")
        process.send_signal(signal.SIGHUP)
        expect("line 1", "earlier list stays")
        append(log, flood("10.0.0.2", START_S + 200))
        expect("10.0.0.1", '"closed"')
        allow.write_text("")
        process.send_signal(signal.SIGHUP)
        expect("read again")
        expect("10.0.0.2", '"open"')
        time.sleep(0.3)
    finally:
        process.kill()
        process.wait()
    append(log, later(400))
    assert told(run_once(zeek, state, detectors=["ddos"])[0]) == [("10.0.0.2", "closed")]


def test_a_record_that_a_crash_interrupted_comes_again_as_a_repeat(zeek, tmp_path):
    (log := zeek / "conn.log").write_text(tsv(flood("10.0.0.1", START_S)))
    crashing = threatsift.watch(follow=zeek, state=tmp_path / "state", detectors=["ddos"])
    assert "repeat" not in (first := next(crashing)).details
    crashing.close()
    found = run_once(zeek, tmp_path / "state", detectors=["ddos"])[0]
    append(log, later(400))
    found += run_once(zeek, tmp_path / "state", detectors=["ddos"])[0]
    assert [(each.id, each.state, each.details.get("repeat")) for each in found] == [
        (first.id, "open", True),
        (first.id, "closed", None),
    ]


@pytest.mark.slow
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
def test_a_followed_log_may_have_a_byte_order_mark(tmp_path, encoding):
    # In UTF-16, these characters hold the bytes of a line feed.
    rows = pl.concat([flood("10.0.0.1", START_S), flood("10.0.0.2", START_S + 200)]).with_columns(note=pl.lit("ਊ一ਊ"))
    content = f"\ufeff{rows.write_ndjson()}".encode(encoding)
    reports = []
    for size, victim in ((len(content) // 2 + 101, "10.0.0.1"), (len(content), "10.0.0.2")):
        (tmp_path / "log").write_bytes(content[:size])
        found, report = run_once(tmp_path / "log", tmp_path / "state", detectors=["ddos"])
        assert (told(found)[-1], report.status) == ((victim, "open"), "ok")
        reports.append(report)
    assert sum(report.judged for report in reports) == rows.height
    assert [each.subject for each in watched(tmp_path / "log", detectors=("ddos",))] == ["10.0.0.1", "10.0.0.2"]
