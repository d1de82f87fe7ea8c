"""Hooks get each alert that is reported, and cannot hold up detection."""

import json
import logging
import os
import signal
import socket
import subprocess
import threading
import time
from dataclasses import replace
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest

import threatsift
from tests.support import COMMAND, ROOT, floods, records, run
from tests.synthetic.beacons import beacon, write_log
from tests.synthetic.captures import START_S
from threatsift import Finding, UsageError
from threatsift.output.hooks import command, courier, webhook
from threatsift.output.hooks.delivery import Hooks

PAUSES_S = courier.RETRY_PAUSES_S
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
            self.send_header("Retry-After", server.retry_after)
            server.times.append(time.monotonic())
            self.end_headers()

        def log_message(self, *_):
            pass

    monkeypatch.setattr(courier, "RETRY_PAUSES_S", (0.01, 0.01))
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.posts, server.statuses, server.times, server.retry_after = [], [], [], "soon"
        server.url = f"http://me:SECRET@127.0.0.1:{server.server_port}/SECRET?key=SECRET"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def complaints(findings, **options):
    said = []
    assert list(Hooks(**options, complain=said.append).follow_scan(findings)) == findings
    return "\n".join(said)


def lines_of(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


@pytest.mark.slow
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


@pytest.fixture
def listed(tmp_path):
    """The options of a watch on a log in which 20 hosts contact a listed address."""
    (tmp_path / "listed.txt").write_text("203.0.113.77\n")
    write_log(tmp_path / "conn.log", beacon(20, 1, host=[f"10.1.0.{number}" for number in range(20)]))
    return {"follow": tmp_path / "conn.log", "intel": tmp_path / "listed.txt", "state": tmp_path / "state"}


def watch_once(**options):
    (stop := threading.Event()).set()
    return list(threatsift.watch(stop=stop, detectors=["intel"], **options))


def let_a_week_pass(log):
    with log.open("ab") as file:
        beacon(20, 0.1, start=START_S + 7 * 86_400, servers=("10.9.9.8",)).write_ndjson(file)


@pytest.mark.slow
@pytest.mark.parametrize("status", [503, 404])
def test_records_outlast_an_outage_of_the_webhook_and_a_restart(server, listed, monkeypatch, caplog, status):
    monkeypatch.setattr(courier, "DRAIN_S", 0.1)
    server.statuses = [status] * 10_000
    written = watch_once(webhook=server.url, **listed)
    let_a_week_pass(listed["follow"])
    written += watch_once(**listed, webhook=server.url)
    assert "the state keeps 40 records for --webhook" in caplog.text
    monkeypatch.setattr(courier, "DRAIN_S", 60)
    server.statuses, server.posts = [], []
    assert watch_once(webhook=server.url, **listed) == []
    assert [body for _, body in server.posts] == [each.to_record() for each in written]
    assert [each.state for each in written] == ["open"] * 20 + ["closed"] * 20


def test_an_hours_outage_of_the_webhook_loses_nothing(server, monkeypatch):
    """The courier's clock runs on by each pause that it would have waited."""
    monkeypatch.setattr(courier, "RETRY_PAUSES_S", PAUSES_S)
    hooks, paused_s = Hooks(webhook=server.url, complain=print), []
    monkeypatch.setattr(courier, "time", SimpleNamespace(monotonic=lambda: sum(paused_s)))
    monkeypatch.setattr(hooks.couriers[0]._is_over, "wait", paused_s.append)
    monkeypatch.setattr(courier, "DRAIN_S", 7200)
    server.statuses = [502] * 124
    list(hooks.follow_scan([ALERT, replace(ALERT, id="b")]))
    assert sum(paused_s) > 3600 and [body["id"] for _, body in server.posts[124:]] == ["a", "b"]


def test_a_record_that_the_server_refuses_holds_up_no_other(server, tmp_path):
    server.statuses = [413]
    list(Hooks(webhook=server.url, complain=print).follow_scan([ALERT, replace(ALERT, id="b")], tmp_path))
    assert [body["id"] for _, body in server.posts] == ["a", "b"]


@pytest.mark.slow
def test_the_options_for_floods_reach_the_hooks(server):
    list(threatsift.scan(FLOOD, webhook=server.url, least_flood="1Mpps, 1 Gbit/s"))
    assert server.posts == []
    options = ("--webhook-format", "slack", "--webhook-updates", 1, "--least-flood", "10pps")
    run("watch", "-", "--detector", "ddos", "--webhook", server.url, *options, input=FLOOD.read_bytes())
    first, *updates, last = (body["text"].partition(":")[0] for _, body in server.posts)
    assert (first, set(updates), last) == ("Open", {"Update"}, "Closed")


def test_a_chats_message_holds_an_inputs_text_as_text_and_is_small_enough(server):
    hostile = "<!channel> [x](https://bad.example/) " + "\U0001f600" * 9000
    alert = replace(ALERT, title=hostile, subject=hostile, reasons=(hostile,) * 50)
    for format in ("slack", "teams"):
        complaints([alert], webhook=server.url, webhook_format=format)
    (_, slack), (headers, teams) = server.posts
    assert slack["text"].startswith("Alert: &lt;!channel&gt; [x](hxxps://bad[.]example/)") and not slack["mrkdwn"]
    (card,) = (each["content"] for each in teams["attachments"])
    assert {run["type"] for block in card["body"] for run in block["inlines"]} == {"TextRun"}
    assert int(headers["Content-Length"]) < 28_000


@pytest.mark.parametrize(
    ("host", "format"),
    [("hooks.slack.com", "slack"), ("a.webhook.office.com", "teams"), ("nothooks.slack.com.example", "record")],
)
def test_a_chat_is_known_by_its_host(host, format):
    assert webhook.Webhook(f"https://{host}/x").format == format


@pytest.mark.slow
def test_a_hook_gets_the_close_of_its_alert_even_if_a_run_lacked_the_hook(server, listed):
    watch_once(webhook=server.url, **listed)
    let_a_week_pass(listed["follow"])
    watch_once(**listed)
    watch_once(webhook=server.url, **listed)
    assert [body["state"] for _, body in server.posts] == ["open"] * 20 + ["closed"] * 20


@pytest.mark.slow
@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_a_slow_hook_gets_every_alert_across_a_signal(tmp_path, listed, ending):
    got, gate = tmp_path / "got", tmp_path / "gate"
    # It takes the first record, and hangs on the second until the gate is there.
    slow = f"sh -c 'if [ -s {got} ]; then while [ ! -e {gate} ]; do sleep 0.1; done; else cat > {got}; fi'"
    options = [word for name, path in listed.items() for word in (f"--{name}", path)]
    quick_exit = f"import threatsift.cli, {courier.__name__} as d; d.DRAIN_S = 0.1; threatsift.cli.main()"
    arguments = [COMMAND[0], "-c", quick_exit, "watch", *options, "--detector", "intel", "--on-alert", slow]
    with subprocess.Popen(arguments, stdout=subprocess.DEVNULL) as process:
        while not (got.exists() and got.read_text()):
            assert process.poll() is None
            time.sleep(0.05)
        process.send_signal(ending)
    gate.touch()
    let_a_week_pass(listed["follow"])
    watch_once(on_alert=["tee", "-a", got], **listed)
    told = list(dict.fromkeys((each["subject"], each["state"]) for each in lines_of(got)))
    assert [state for _, state in told] == ["open"] * 20 + ["closed"] * 20


@pytest.mark.slow
@pytest.mark.parametrize("as_date", [False, True])
def test_the_webhook_waits_as_long_as_the_server_asks(server, as_date):
    server.statuses, server.retry_after = [429], formatdate(time.time() + 1.5, usegmt=True) if as_date else "1"
    complaints([ALERT], webhook=server.url)
    first, second = server.times
    assert second - first > 0.4


@pytest.mark.slow
def test_an_input_that_ends_by_itself_waits_for_a_hook_that_keeps_working(monkeypatch):
    monkeypatch.setattr(courier, "DRAIN_S", 1)
    assert complaints([ALERT] * 15, on_alert="sleep 0.1") == ""


@pytest.mark.parametrize(
    ("statuses", "posts", "fails"), [([503, 429], 3, False), ([500] * 9, 10, False), ([404], 1, True), ([307], 1, True)]
)
def test_only_passing_faults_are_retried(server, statuses, posts, fails):
    server.statuses = list(statuses)
    said = complaints([ALERT], webhook=server.url)
    assert len(server.posts) == posts
    assert f"status {statuses[0]}" in said and ("failed for 1 of 1 record" in said) == fails
    assert "SECRET" not in said and "127.0.0.1" not in said


@pytest.mark.parametrize(("listens", "cause"), [(False, "Connection refused"), (True, "did not answer within 0.05 s")])
def test_a_server_that_is_down_or_mute_is_reported(monkeypatch, listens, cause):
    monkeypatch.setattr(courier, "GIVE_UP_AFTER_S", 0)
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
    monkeypatch.setattr(courier, "MOST_WAITING", 2)
    monkeypatch.setattr(courier, "DRAIN_S", 0.05)
    said, pid = [], tmp_path / "pid"
    hooks = Hooks(f"sh -c 'echo $$ > {pid}; exec sleep 600'", complain=said.append)
    passed = hooks.follow_scan([replace(ALERT, id=id) for id in "abc"])
    assert [next(passed).id for _ in range(3)] == list("abc")
    while not (pid.exists() and pid.read_text()):
        time.sleep(0.01)
    assert list(passed) == []
    assert "too slow: 2 records are waiting (finding c)" in said[0] and "3 of 3 records" in said[1]
    with pytest.raises(ProcessLookupError):
        for _ in range(500):
            os.kill(int(pid.read_text()), 0)
            time.sleep(0.01)


@pytest.mark.parametrize(
    "options",
    [
        *({"on_alert": text} for text in ("", "no-such-program SECRET", "cat 'SECRET", "cat > SECRET")),
        *({"webhook": text} for text in ("", "SECRET", "file:///SECRET", "http:///SECRET", "http://[SECRET")),
        {"least_flood": "1000"},
        {"webhook_updates": 0},
        {"webhook": "http://127.0.0.1/SECRET", "webhook_format": "irc"},
    ],
)
def test_a_hook_that_cannot_work_is_refused_at_the_start(options):
    with pytest.raises(UsageError) as raised:
        Hooks(**options)
    assert "SECRET" not in str(raised.value)
