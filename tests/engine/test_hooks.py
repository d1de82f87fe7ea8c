"""Hooks get each alert that is reported, and cannot hold up detection."""

import json
import logging
import os
import socket
import threading
import time
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from tests.support import ROOT, floods, records, run
from threatsift import Finding, UsageError
from threatsift.engine.hooks import command, delivery, webhook
from threatsift.engine.hooks.delivery import Hooks

FLOOD = ROOT / "examples/flood.pcap.gz"
ALERT = Finding(
    id="a", detector="ddos", model="m", source="-", subject="192.0.2.1", alert=True, verdict="flood", score=1, title="t"
)


@pytest.fixture
def server(monkeypatch):
    """It answers with its `statuses`, and then with 204."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.posts.append((self.headers, json.loads(self.rfile.read(int(self.headers["Content-Length"])))))
            self.send_response(server.statuses.pop(0) if server.statuses else 204)
            self.send_header("Location", server.url)
            self.end_headers()

        def log_message(self, *_):
            pass

    monkeypatch.setattr(delivery, "RETRY_PAUSES_S", (0.01, 0.01))
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.posts, server.statuses = [], []
        server.url = f"http://me:SECRET@127.0.0.1:{server.server_port}/SECRET?key=SECRET"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def complaints(findings, **options):
    said = []
    assert list(Hooks(**options, complain=said.append).applied(findings)) == findings
    return "\n".join(said)


def lines_of(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def test_both_hooks_get_the_records_that_watch_writes(tmp_path, server):
    hooks = ("--on-alert", f"tee -a '{tmp_path}/$HOME; x'", "--webhook", server.url)
    result = run("watch", "-", "--detector", "ddos", "--format", "jsonl", *hooks, input=FLOOD.read_bytes())
    written = records(result, "finding")
    assert [record["state"] for record in written] == ["open", "closed"]
    assert lines_of(tmp_path / "$HOME; x") == [body for _, body in server.posts] == written
    assert server.posts[0][0]["Authorization"] == "Basic bWU6U0VDUkVU"


def test_the_api_passes_on_only_alerts_that_are_not_allowed(tmp_path, server, caplog):
    caplog.set_level(logging.INFO)
    (tmp_path / "allow").write_text("192.0.2.10\n")
    hooks = {"on_alert": ["tee", "-a", tmp_path / "got"], "webhook": server.url}
    assert floods(FLOOD, allow=tmp_path / "allow", **hooks) == server.posts == []
    (finding,) = floods(FLOOD, **hooks)
    assert lines_of(tmp_path / "got") == [server.posts[0][1]] == [finding.to_record()]
    assert "SECRET" not in caplog.text


def test_what_opened_closes_even_if_it_is_no_alert_by_then(server):
    findings = [replace(ALERT, state="open"), replace(ALERT, id="b", alert=False), replace(ALERT, alert=False)]
    assert complaints(findings, webhook=server.url) == ""
    assert [(body["id"], body["state"]) for _, body in server.posts] == [("a", "open"), ("a", "closed")]


def test_what_an_earlier_run_opened_closes_too(server):
    list(Hooks(webhook=server.url).applied([replace(ALERT, id=id, alert=False) for id in "ab"], {"b"}.__contains__))
    assert [(body["id"], body["state"]) for _, body in server.posts] == [("b", "closed")]


@pytest.mark.parametrize(
    ("statuses", "posts", "fails"), [([503, 429], 3, False), ([500] * 9, 3, True), ([404], 1, True), ([307], 1, True)]
)
def test_only_passing_faults_are_retried(server, statuses, posts, fails):
    server.statuses = list(statuses)
    said = complaints([ALERT], webhook=server.url)
    assert len(server.posts) == posts
    assert f"status {statuses[0]}" in said and ("failed for 1 of 1 record" in said) == fails
    assert "SECRET" not in said and "127.0.0.1" not in said


@pytest.mark.parametrize(("listens", "cause"), [(False, "Connection refused"), (True, "did not answer within 0.05 s")])
def test_a_server_that_is_down_or_mute_is_reported(monkeypatch, listens, cause):
    monkeypatch.setattr(delivery, "RETRY_PAUSES_S", ())
    monkeypatch.setattr(webhook, "TIMEOUT_S", 0.05)
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        if listens:
            ours.listen()
        said = complaints([ALERT], webhook=f"http://127.0.0.1:{ours.getsockname()[1]}/SECRET")
    assert cause in said and "SECRET" not in said


def test_a_failing_command_is_reported_once_and_counted():
    assert complaints([ALERT] * 3, on_alert="sh -c 'exit 3'").splitlines() == [
        "--on-alert failed: it exited with status 3 (finding a)",
        "--on-alert failed for 3 of 3 records",
    ]


def test_a_command_that_hangs_is_killed_and_the_next_one_runs(monkeypatch):
    monkeypatch.setattr(command, "TIMEOUT_S", 0.05)
    said = complaints([ALERT] * 2, on_alert="sleep 600")
    assert "was killed after 0.05 s" in said and said.endswith("2 of 2 records")


def test_a_stuck_hook_holds_up_nothing_and_is_ended_at_exit(tmp_path, monkeypatch):
    monkeypatch.setattr(delivery, "MAX_WAITING", 2)
    monkeypatch.setattr(delivery, "DRAIN_S", 0.05)
    said, pid = [], tmp_path / "pid"
    hooks = Hooks(f"sh -c 'echo $$ > {pid}; exec sleep 600'", complain=said.append)
    passed = hooks.applied([*(replace(ALERT, id=id, state="open") for id in "abc"), ALERT])
    assert [next(passed).id for _ in range(4)] == list("abca")
    assert [finding.id for finding in hooks.outboxes[0].waiting] == list("aba")
    while not (pid.exists() and pid.read_text()):
        time.sleep(0.01)
    assert list(passed) == []
    assert "too slow: 2 records are waiting (finding c)" in said[0] and "4 of 4 records" in said[1]
    with pytest.raises(ProcessLookupError):
        for _ in range(500):
            os.kill(int(pid.read_text()), 0)
            time.sleep(0.01)


@pytest.mark.parametrize(
    "options",
    [
        *({"on_alert": text} for text in ("", "no-such-program SECRET", "cat 'SECRET", "cat > SECRET")),
        *({"webhook": text} for text in ("", "SECRET", "file:///SECRET", "http:///SECRET", "http://[SECRET")),
    ],
)
def test_a_hook_that_cannot_work_is_refused_at_the_start(options):
    with pytest.raises(UsageError) as raised:
        Hooks(**options)
    assert "SECRET" not in str(raised.value)
