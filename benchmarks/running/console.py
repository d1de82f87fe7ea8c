"""`serve`: its scans of messages and URLs beside a new process, and its pages on 90 days while a watch writes."""

import json
import os
import statistics
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from datetime import timedelta
from http.client import HTTPConnection
from itertools import count
from pathlib import Path

from benchmarks.measuring import THREATSIFT, expect, measure
from benchmarks.network.memory import DAYS, POPULAR_NAME, repeat_day
from tests.synthetic.office import write_office_day
from threatsift.memory.store.database import Store
from threatsift.records.findings import make_finding_id
from threatsift.records.observables import of_address, of_host
from threatsift.triage.decisions import list_findings
from threatsift.triage.recall import Recall

_TOKEN, _CALLERS = "a-token-for-the-benchmark", 16
_MESSAGE = Path(__file__).parents[2] / "examples/statement.eml"
_NUMBERS = count()
# Each has a name that the server has not seen, so that no cache answers for it.
_BODIES = {
    "a phishing message": (
        lambda: _MESSAGE.read_bytes().replace(b"supplier.", b"supplier%d." % next(_NUMBERS)),
        "alert",
    ),
    "a harmless URL": (lambda: b"https://en.wikipedia.org/wiki/%d" % next(_NUMBERS), "clean"),
    "a phishing URL": (lambda: b"https://paypal.com.verify%d.example/signin/update.php" % next(_NUMBERS), "alert"),
}


@contextmanager
def serving(state):
    """Yield a function that sends one request, and returns its seconds and its answer."""
    command, environment = (
        [THREATSIFT, "serve", "--state", state, "--listen", "0"],
        os.environ | {"THREATSIFT_TOKEN": _TOKEN},
    )
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as server:
        address = server.stdout.readline().split("/")[2]

        def ask(path, body=None):
            began, connection = time.perf_counter(), HTTPConnection(address)
            headers = {"Authorization": f"Bearer {_TOKEN}", "Content-Type": "application/json"}
            connection.request("GET" if body is None else "POST", path, body, headers)
            answer = connection.getresponse()
            text = answer.read().decode()
            connection.close()
            expect(f"the status of {path}", answer.status, 200)
            return time.perf_counter() - began, text

        try:
            yield ask
        finally:
            server.terminate()


def time_scans(ask):
    def scan(make_body, verdict):
        seconds, text = ask("/api/scan", make_body())
        expect("the verdict", json.loads(text)["verdict"], verdict)
        return seconds

    for title, kind in _BODIES.items():
        alone_ms = 1000 * statistics.median(scan(*kind) for _ in range(31))
        began = time.perf_counter()
        with ThreadPoolExecutor(_CALLERS) as callers:
            count = len(list(callers.map(lambda _, kind=kind: scan(*kind), range(400))))
        rate = count / (time.perf_counter() - began)
        print(
            f"POST /api/scan, {title}: {alone_ms:.0f} ms alone; {rate:.0f} a second from {_CALLERS} callers", flush=True
        )


def add_old_alerts(state, alerts):
    """Store copies of a beacon's alert, spread over the hosts, the days and 300 peers, as false alerts would be."""
    store = Store(str(state))
    beacon = next(each for each in list_findings(store) if each.kind == "controller" and each.peer_names)

    def copy(number):
        host, name, back = (
            f"10.1.{number % 8}.{number // 8 % 250 + 1}",
            f"poller{number % 301}.example",
            timedelta(number % DAYS),
        )
        id, observables = make_finding_id(number), (of_address(host, "host"), *of_host(name, "peer"))
        about = {"id": id, "key": id, "subject": host, "host": host, "peer_names": (name,), "observables": observables}
        return replace(beacon, **about, start=beacon.start - back, end=beacon.end - back, raised=None)

    Recall(store).keep(list(map(copy, range(alerts))))
    return beacon


@contextmanager
def watching(state, start_s):
    """Have a watch add 200 connections a second to the folder."""
    stopped = threading.Event()

    def write_rows():
        for second in count():
            for number in range(200):
                ends = {"id.orig_h": f"10.1.0.{number}", "id.orig_p": 40_000, "id.resp_h": f"198.18.0.{second % 250}"}
                row = {"ts": start_s + second, **ends, "id.resp_p": 443, "proto": "tcp", "conn_state": "SF"}
                watch.stdin.write(json.dumps(row) + "\n")
            watch.stdin.flush()
            if stopped.wait(1):
                return

    command = [THREATSIFT, "watch", "-", "--state", state]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, text=True) as watch:
        writer = threading.Thread(target=write_rows)
        writer.start()
        try:
            yield
            expect("the watch is running", watch.poll(), None)
        finally:
            stopped.set()
            writer.join()


def time_pages(ask, beacon):
    case = json.loads(ask("/api/cases?limit=1")[1])["cases"][0]
    pages = {
        "the queue": ("/", case["subject"]),
        "a case": (f"/cases/{case['id']}", case["subject"]),
        "a host": (f"/hosts/{beacon.host}", "It talked to"),
        "a host, 90 days of details": (f"/hosts/{beacon.host}?days=90", "It talked to"),
        "the resolver": ("/hosts/10.0.0.10", "Who talked to it"),
        "a network of 250 hosts": ("/hosts/10.1.0.0/24", "It talked to"),
        "a rare name": (f"/peers/{beacon.peer_names[0]}", beacon.host),
        "a name that most hosts use": (f"/peers/{POPULAR_NAME}", "Who talked to it"),
        "a pasted list": (f"/search?q={beacon.peer_names[0]}%0A192.0.2.254", beacon.host),
        "the inputs": ("/inputs", "The memory holds"),
    }
    for title, (path, wanted) in pages.items():
        runs = [ask(path) for _ in range(3)]
        expect(title, wanted in runs[0][1], True)
        print(f"    {title}: {statistics.median(seconds for seconds, _ in runs):.2f} s", flush=True)
    marking_s, _ = ask("/api/marks", json.dumps({"ids": [case["id"]], "decision": "investigating"}))
    print(f"    a mark, and the queue after it: {marking_s + ask('/')[0]:.2f} s")


def run(folder, scale):
    hosts, state = 200 * scale, folder / "state"
    write_office_day(folder / "logs", hosts)
    measure([THREATSIFT, "scan", folder / "logs", "--state", state], repeats=1)
    repeat_day(state)
    beacon = add_old_alerts(state, 2 * hosts)
    with serving(state) as ask:
        time_scans(ask)
        print(f"    a new process for the message: {1000 * measure([THREATSIFT, 'scan', _MESSAGE]).seconds:.0f} ms")
        print(f"pages, {DAYS} days of {hosts:,} hosts and {2 * hosts:,} old alerts, while a watch writes")
        with watching(state, beacon.end.timestamp()):
            time_pages(ask, beacon)
