"""Each feature through the command, the Python API and HTTP, which must all give the same answer.

The command's time includes its start. The API and the server are warm, as they are in a program that keeps running.
"""

import io
import json
import lzma
import shutil
import tarfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from urllib.parse import urlencode

import numpy as np

import threatsift
from benchmarks.content.advisories import LINES_IN_FILE, write_advisories
from benchmarks.content.history import write_repository
from benchmarks.content.mail import sample_messages
from benchmarks.content.pages import sample_pages
from benchmarks.content.urls import sample_urls
from benchmarks.measuring import THREATSIFT, expect, measure
from benchmarks.network.device_logs import FORMATS, write_lines
from benchmarks.network.indicators import write_lists
from benchmarks.network.memory import POPULAR_NAME, repeat_day
from benchmarks.running.console import add_old_alerts, serving
from tests.support import SHARED
from tests.synthetic import mails, scenarios
from tests.synthetic.captures import ICMP, START_S, packets, write_pcap
from tests.synthetic.office import write_office_day
from tests.synthetic.pages import PHISHING, warc_record
from tests.synthetic.windows_payloads import SAMBA

_DAYS, _PHISHING_URL = 14, "https://paypal.com.verify.example/signin/update.php"
# The seconds of each feature and interface at the first scale that was run.
_FIRST_SECONDS = {}


@dataclass(frozen=True)
class Feature:
    """One question, as each interface asks it. Each answer must name all that was `planted`."""

    title: str
    planted: tuple[str, ...]
    arguments: list
    call: Callable
    # The path and the body, if HTTP offers it.
    request: tuple | None = None
    before: Callable = lambda: None


def describe_scan(title, path, *planted):
    def call():
        return threatsift.scan(path, on_input=lambda _: None)

    return Feature(title, planted, ["scan", path], call, ("/api/scan", path.read_bytes()))


def describe_hunt(title, state, planted, **question):
    [(option, value)] = question.items()
    query, body = ({}, value.read_bytes()) if option == "intel" else (question, None)
    request = f"/api/hunt?{urlencode(query | {'limit': 100_000})}", body
    arguments = ["hunt", "--state", state, f"--{option}", value]
    return Feature(f"hunt, {title}", (planted,), arguments, lambda: threatsift.hunt(state=state, **question), request)


def write_capture(path, rate):
    """Ten minutes of an office with a tunnel in pings, followed by a recorded session that renames a share's files."""
    recorded = lzma.decompress((SAMBA / "attack-rename.pcap.xz").read_bytes())[24:]
    start = int.from_bytes(recorded[:4], "little") - START_S - 610
    times, ends = start + np.arange(500), ("10.0.0.7", "198.51.100.7")
    pings = packets(times, *ends, protocol=ICMP, flags=8, size=900)
    replies = packets(times + 0.1, *ends[::-1], protocol=ICMP, flags=0, size=120)
    with write_pcap(path, scenarios.office(600, start, rate), pings, replies).open("ab") as file:
        file.write(recorded)
    return path


def list_memory_features(folder, state, hosts):
    """Yield the scan that fills `state`, and then the questions to two weeks of such days."""
    logs, archive = folder / "logs", io.BytesIO()
    beacon = next(each for each in write_office_day(logs, hosts) if each.get("name"))
    host, name, own_state = beacon["hosts"][0], beacon["name"], folder / "own-state"
    with tarfile.open(fileobj=archive, mode="w") as tar:
        tar.add(logs, "logs")
    yield Feature(
        f"scan --state, a day of {hosts:,} hosts",
        (host, name),
        ["scan", logs, "--state", own_state],
        lambda: threatsift.scan(logs, state=own_state),
        ("/api/scan?remember=true", archive.getvalue()),
        before=lambda: shutil.rmtree(own_state, ignore_errors=True),
    )
    repeat_day(state, _DAYS)
    add_old_alerts(state, 2 * hosts)
    request = "/api/cases?limit=100000", None
    yield Feature("cases", (host,), ["cases", "--state", state], lambda: threatsift.cases(state=state), request)
    id = threatsift.cases(host, state=state)[0].id
    request = "/api/marks", json.dumps({"ids": [id], "decision": "investigating"})
    arguments = ["mark", id, "investigating", "--state", state]
    yield Feature("mark", (host,), arguments, lambda: threatsift.mark(id, "investigating", state=state), request)
    yield describe_hunt("a host", state, name, host=host)
    yield describe_hunt("a popular name", state, POPULAR_NAME, peer=POPULAR_NAME)
    listed, _ = write_lists(folder, 200 * hosts)
    listed.write_text(f"{listed.read_text()}{name}\n")
    yield describe_hunt(f"{200 * hosts:,} indicators", state, host, intel=listed)


def list_phishing_features(folder, scale):
    urls, pages, mailbox = folder / "urls.txt", folder / "pages.warc", folder / "inbox.mbox"
    urls.write_text("\n".join([*sample_urls(3000 * scale), _PHISHING_URL]), encoding="utf-8")
    yield describe_scan(f"{3000 * scale:,} URLs", urls, "paypal")
    sampled = [*sample_pages(50 * scale).iter_rows(), (PHISHING, _PHISHING_URL)]
    pages.write_bytes(b"".join(warc_record(url, html.encode()) for html, url in sampled))
    yield describe_scan(f"{50 * scale:,} pages", pages, _PHISHING_URL)
    mailbox.write_bytes(mails.mailbox(*sample_messages(50 * scale), mails.phishing()))
    yield describe_scan(f"{50 * scale:,} messages", mailbox, "supplier.example")


def list_features(folder, state, scale):
    yield from list_memory_features(folder, state, 25 * scale)
    capture = write_capture(folder / "office.pcap", 10 * scale)
    yield describe_scan(f"spread and exfil, {108_000 * scale:,} packets", capture, "share encryption", "198.51.100.7")
    lines = write_lines(log := folder / "firewall.log", FORMATS["iptables"], 100_000 * scale)
    yield describe_scan(f"{lines:,} lines of iptables", log, "10.9.0.1")
    if SHARED.is_dir():
        yield from list_phishing_features(folder, scale)
    else:
        print("URLs, pages and mail: skipped, as the real ones in ../shared are not here")
    repository, advisories, commits = folder / "repository", folder / "advisories.jsonl", 300 * scale
    repository.mkdir()
    write_repository(repository, commits + 1, LINES_IN_FILE)
    fixes = write_advisories(repository, advisories, 3 * scale, commits)
    yield Feature(
        f"{3 * scale} advisories, {commits:,} commits",
        (fixes[0],),
        ["scan", repository, "--advisories", advisories],
        lambda: threatsift.scan(repository, advisories=advisories),
    )


def time_command(feature):
    """Return the seconds, the text of the answer, and its number of records. So do the two functions below."""
    answers, has_format = [], feature.arguments[0] != "mark"
    command = [THREATSIFT, *feature.arguments, *["--format", "jsonl"] * has_format]
    cost = measure(command, 1, feature.before, lambda stdout, _: answers.append(stdout), 600, is_partial=True)
    lines = answers[0].splitlines()
    if has_format:
        wanted = ("case",) if feature.arguments[0] == "cases" else ("finding", "contact", "advisory")
        lines = [line for line in lines if json.loads(line)["type"] in wanted]
    return cost.seconds, answers[0], len(lines)


def time_call(feature):
    feature.before()
    began = time.perf_counter()
    records = list(feature.call())
    return time.perf_counter() - began, json.dumps([each.to_record() for each in records]), len(records)


def time_request(feature, ask):
    seconds, text = ask(*feature.request)
    answer = json.loads(text)
    count = next(answer[key] for key in ("alerts", "total", "marks", "records") if key in answer)
    return seconds, text, count if isinstance(count, int) else len(count)


def time_feature(number, feature, ask):
    timers = {"command": lambda: time_command(feature), "Python": lambda: time_call(feature)}
    timers |= {"HTTP": lambda: time_request(feature, ask)} if feature.request else {}
    counts, texts = set(), []
    for interface, timer in timers.items():
        if (number, interface) not in _FIRST_SECONDS:
            timer()  # this imports, loads and compiles what the feature needs
        seconds, answer, count = timer()
        expect(
            f"{feature.title}, missing from {interface}", [each for each in feature.planted if each not in answer], []
        )
        counts.add(count)
        growth = seconds / _FIRST_SECONDS.setdefault((number, interface), seconds)
        texts.append(f"{interface} {seconds:.3f} s" + (f" ({growth:.1f} times)" if growth != 1 else ""))
    expect(f"{feature.title}, the interfaces' numbers of records", counts, {max(counts)})
    print(f"{feature.title}: {', '.join(texts)}; {max(counts):,} records", flush=True)


def run(folder, scale):
    state = folder / "state"
    with serving(state) as ask:
        for number, feature in enumerate(list_features(folder, state, scale)):
            time_feature(number, feature, ask)
