"""`watch`, on recorded streams, a growing log, and connections to our own loopback server."""

import json
import os
import shutil
import signal
import socket
import subprocess
import threading
from datetime import datetime
from queue import Queue

import pytest

import threatsift
from tests.support import COMMAND, ROOT, records, rows_of, run, watched
from tests.synthetic import scenarios
from tests.synthetic.beacons import flood
from tests.synthetic.captures import PCAP_HEADER, START_S, pcap_records


@pytest.fixture
def watching():
    """Starts the command, and gives the process and a call that waits for its next record."""
    started = []

    def start(*arguments):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        process, lines = (
            subprocess.Popen([*COMMAND, "watch", *map(str, arguments), "--format", "jsonl"], **pipes),
            Queue(),
        )
        started.append(process)
        threading.Thread(target=lambda: list(map(lines.put, process.stdout)), daemon=True).start()
        return process, lambda: json.loads(lines.get(timeout=300))

    yield start
    for process in started:
        process.kill()
        process.wait()


@pytest.mark.slow
def test_watch_and_scan_find_the_same_incidents(captures):
    paths = [row["path"] for row in rows_of(captures / "labels.csv") if row["label"] == "ddos"]
    with_findings = 0
    for path in (captures / name for name in (*paths, "malware/hancitor_2020-04-15.pcap.gz")):
        live, whole = (
            {each.id: (each.subject, each.peer, each.details.get("vectors")) for each in found}
            for found in (watched(path), threatsift.scan(path))
        )
        assert live == whole, path.name
        with_findings += bool(live)
    assert with_findings >= 8


@pytest.mark.slow
def test_a_flood_opens_within_two_seconds_and_closes_under_its_id():
    stream = PCAP_HEADER + pcap_records(scenarios.flood(seconds=20)) + pcap_records(scenarios.office(5, start=200))
    result = run("watch", "-", "--format", "jsonl", input=stream)
    opened, closed = records(result, "finding")
    assert (opened["state"], closed["state"], opened["id"], result.returncode) == ("open", "closed", closed["id"], 1)
    assert (datetime.fromisoformat(opened["end"]) - datetime.fromisoformat(closed["start"])).total_seconds() <= 2


@pytest.mark.slow
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_stream_that_goes_quiet_is_judged_and_a_signal_flushes(watching, stop):
    process, next_record = watching("-")
    process.stdin.write(PCAP_HEADER + pcap_records(scenarios.flood(seconds=0.2)))
    process.stdin.flush()
    assert next_record()["state"] == "open"
    process.send_signal(stop)
    closed, report = next_record(), next_record()
    assert (closed["state"], report["status"], report["records"], process.wait(30)) == ("closed", "ok", 600, 1)
    said = [line for line in process.stderr.read().decode().splitlines() if "compil" not in line]
    assert said == ([f"threatsift: -: {report['message']}"] if report["message"] else [])


@pytest.mark.slow
@pytest.mark.parametrize("rotation", ["renamed", "emptied"])
def test_a_log_is_followed_across_rotation(watching, tmp_path, rotation):
    def as_log(rows):
        return "#separator \\x09\n#fields\t" + rows.write_csv(separator="\t")

    log, text = tmp_path / "conn.log", as_log(flood("10.0.0.1", START_S))
    log.write_text(text[:1000])
    process, next_record = watching("--follow", log)
    with log.open("a") as file:
        file.write(text[1000:])
    assert next_record()["subject"] == "10.0.0.1"
    if rotation == "renamed":
        log.rename(tmp_path / "conn.1.log")
    log.write_text(as_log(flood("10.0.0.2", START_S + 5).drop("duration")))
    assert next_record()["subject"] == "10.0.0.2"
    process.terminate()
    assert [next_record().get("records") for _ in range(3)] == [None, None, 6000]


@pytest.mark.slow
def test_an_eve_log_and_a_row_model(captures):
    log = (captures / "formats/logs/slips_test6.eve.json.gz").read_bytes()
    scanned, live = (
        records(run(command, "-", "--format", "jsonl", input=log), "input") for command in ("scan", "watch")
    )
    assert scanned[0].pop("message").startswith(live[0].pop("message"))
    assert live == scanned and live[0]["judged"]
    capture = (ROOT / "examples/flood.pcap.gz").read_bytes()
    found = records(run("watch", "-", "--model", "ddos-transformer", "--format", "jsonl", input=capture), "finding")
    assert {finding["model"] for finding in found} == {"ddos-transformer"}


@pytest.mark.slow
@pytest.mark.skipif(os.geteuid() or not shutil.which("tcpdump"), reason="capturing needs root and tcpdump")
def test_an_interface(watching):
    process, next_record = watching("--interface", "lo")
    if b"listening" not in (line := process.stderr.readline()):
        pytest.skip(f"this system does not allow capturing: {line}")
    with socket.create_server(("127.0.0.1", 0)) as server:
        for _ in range(3):
            with socket.create_connection(server.getsockname()), server.accept()[0] as accepted:
                accepted.sendall(b"hello")
    threading.Event().wait(1)
    process.terminate()
    while (report := next_record())["type"] != "input":
        pass
    assert report["records"] >= 9 and b"dropped" in process.stderr.read()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "cause"),
    [((), "one of"), (("-", "--model", "page"), "reads traffic"), (("--follow", "absent"), "cannot be opened"),
     (("-",), "unknown format"), (("--interface", "absent0"), "captur")],
)  # fmt: skip
def test_what_cannot_be_watched_is_named(arguments, cause):
    result = run("watch", *arguments, input=b"just some text\n", timeout=60)
    assert result.returncode == 2 and cause in result.stderr
