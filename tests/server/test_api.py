"""The API gives what the commands give."""

import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from ipaddress import ip_network

import pytest

import threatsift
from tests.server.serving import TOKEN
from tests.support import ROOT
from threatsift.memory.profiles import read_profile

pytestmark = pytest.mark.slow
MESSAGE = (ROOT / "examples/statement.eml").read_bytes()
HARMLESS = b"From: Ann <ann@example.org>\r\nTo: bob@example.org\r\nSubject: Lunch\r\n\r\nShall we meet at noon?\r\n"
PHISHING_URL = b"https://paypal.com.account-verify.example/signin/update.php"


def list_cases(client, **query):
    return client.get("/api/cases", params=query).json()["cases"]


def mark(client, ids, decision, **more):
    return client.post("/api/marks", json={"ids": ids, "decision": decision, **more})


def assert_same_as_command(client, state):
    listed = {case["id"]: case for case in list_cases(client)}
    assert listed == {case.id: json.loads(json.dumps(case.to_record())) for case in threatsift.cases(state=state)}


def test_the_cases_are_those_of_the_command_whatever_is_marked(client, state):
    cases = list_cases(client)
    assert [case["id"] for case in cases] == [case.id for case in threatsift.cases(state=state)] and len(cases) > 5
    sharing = next(case for case in cases if case["related"])
    campaign, chain = (next(case for case in cases if kind in case["kinds"]) for kind in ("message", "scan"))
    for ids, decision in (
        ([sharing["id"]], "benign"),
        (chain["findings"][:1], "benign"),
        ([campaign["id"]], "malicious"),
    ):
        assert mark(client, ids, decision, note="seen").status_code == 200
        assert_same_as_command(client, state)
    threatsift.mark(sharing["findings"][0], "open", state=state)
    assert_same_as_command(client, state)
    assert mark(client, sharing["findings"], "benign", all_hosts=True).status_code == 200
    assert_same_as_command(client, state)
    assert len(list_cases(client)) == len(cases) - 1 - len(sharing["related"])


def test_a_file_name_that_is_no_text_does_not_break_a_case(client):
    (campaign,) = list_cases(client, kind="message")
    assert client.get(f"/api/cases/{campaign['id']}").json()["findings"][0]["source"].endswith(".eml")
    report = client.get(f"/cases/{campaign['id']}/report")
    assert "attachment" in report.headers["content-disposition"] and "resembles phishing" in report.text


def test_a_form_and_an_unknown_kind_are_refused_with_the_cause(client):
    assert "--data-binary" in client.post("/api/scan", files={"file": MESSAGE}).json()["detail"]
    assert "controller" in client.get("/api/cases", params={"kind": "beacon"}).json()["detail"]


def test_the_filters_and_the_order_of_the_queue(client):
    cases = list_cases(client)
    first, second = (next(case for case in cases if kind in case["kinds"]) for kind in ("scan", "tunnel"))
    rest = [case for case in cases if case not in (first, second)]
    mark(client, [first["id"]], "investigating")
    mark(client, [second["id"]], "benign")
    assert [case["id"] for case in list_cases(client)] == [case["id"] for case in (*rest, first)]
    for choice, wanted in {"investigating": [first], "benign": [second], "unmarked": rest, "malicious": []}.items():
        assert [case["id"] for case in list_cases(client, mark=choice)] == [case["id"] for case in wanted]
    assert [case["id"] for case in list_cases(client, kind="scan")] == [first["id"]]
    assert {case["start"][:10] for case in list_cases(client, day="2026-03-04")} == {"2026-03-04"}
    assert list_cases(client, day="2001-01-01") == []
    assert list_cases(client, limit=1, offset=1) == rest[1:2]


def test_undo_brings_back_the_earlier_mark_and_spares_a_later_one(client):
    one, other = (case["id"] for case in list_cases(client)[1:3])
    mark(client, [one], "investigating", note="ticket 7", until="30d")
    before = client.get("/api/marks").json()["marks"]
    undo = mark(client, [one, other], "benign").json()["undo"]
    later = mark(client, [other], "malicious").json()["marks"]
    assert client.post(f"/api/marks/undo/{undo}").json()["marks"] == before
    assert client.get("/api/marks").json()["marks"] == later + before
    assert client.post(f"/api/marks/undo/{undo}").status_code == 400


def test_one_unknown_id_marks_nothing(client):
    answer = mark(client, [list_cases(client)[0]["id"], "0123456789ab"], "benign")
    assert (answer.status_code, client.get("/api/marks").json()["marks"]) == (400, [])
    assert "0123456789ab" in answer.json()["detail"]


def test_a_hunt_for_a_peer_and_for_indicators(client, state):
    answer = client.get("/api/hunt", params={"peer": "webfont-assets[.]example"}).json()
    assert answer["records"] == [
        each.to_record() for each in threatsift.hunt(state=state, peer="webfont-assets.example")
    ]
    hosts = {record["host"] for record in answer["records"]}
    listed = client.post("/api/hunt", content="webfont-assets.example\n192.0.2.254\n").json()
    assert {record["subject"] for record in listed["records"]} == hosts and len(hosts) == 3
    assert client.get("/api/hunt", params={"host": "10.1.0.28", "limit": 1}).json()["is_cut"]
    assert client.get("/api/hunt").status_code == 400


@pytest.mark.parametrize(
    ("text", "path"),
    [
        ("10.1.0.28:445", "/hosts/10.1.0.28"),
        (" 10.1.0.0/24\n", "/hosts/10.1.0.0/24"),
        ("HXXPS://Relay-NS[.]example/a", "/peers/relay-ns.example"),
        ("10.1", None),
    ],
)
def test_where_the_search_box_leads(client, text, path):
    assert client.post("/search", data={"q": text}).headers.get("location") == path


def test_a_profile_agrees_with_the_hunt(client, state):
    contacts = list(threatsift.hunt(state=state, peer="webfont-assets.example"))
    profile = read_profile(state, "webfont-assets.example")
    for row in profile.clients.rows.iter_rows(named=True):
        own = [contact for contact in contacts if contact.host == row["partner"]]
        assert (row["connections"], row["bytes_sent"]) == (
            sum(c.connections for c in own),
            sum(c.bytes_sent or 0 for c in own),
        )
    assert (
        profile.clients.count == 3
        and profile.by_day["bytes_received"].sum() == profile.clients.rows["bytes_sent"].sum()
    )
    host = read_profile(state, ip_network(contacts[0].host))
    assert "static.webfont-assets.example" in host.servers.rows["partner"] and host.days_seen == 1
    assert read_profile(state, "assets.example") is None


def test_uploads_that_arrive_together_each_get_their_own_verdict(client):
    bodies = [MESSAGE, HARMLESS, PHISHING_URL, b"https://www.wikipedia.org/", b"\0\1\2", b""] * 3
    with ThreadPoolExecutor(len(bodies)) as threads:
        answers = list(threads.map(lambda body: client.post("/api/scan", content=body), bodies))
    verdicts = [(answer.status_code, answer.json()["verdict"], len(answer.json()["findings"])) for answer in answers]
    assert verdicts == ([(200, "alert", 1), (200, "clean", 0)] * 2 + [(422, "not judged", 0)] * 2) * 3
    assert answers[0].json()["findings"][0]["reasons"] == list(next(threatsift.scan(MESSAGE)).reasons)
    for body in (HARMLESS, b"https://www.wikipedia.org/"):
        assert [each["alert"] for each in client.post("/api/scan?all=true", content=body).json()["findings"]] == [False]


def test_an_upload_is_remembered_only_on_request(client):
    log = (ROOT / "examples/beacon.conn.json").read_bytes()
    before = list_cases(client), client.get("/api/inputs").json()
    (case,) = client.post("/api/scan?name=/logs/beacon.json", content=log).json()["cases"]
    assert (list_cases(client), client.get("/api/inputs").json()) == before
    client.post("/api/scan?name=/logs/beacon.json&remember=true", content=log)
    assert case["subject"] in [each["subject"] for each in list_cases(client)]
    assert "beacon.json" in [each["name"] for each in client.get("/api/inputs").json()]


def test_the_description_and_the_manual_have_every_endpoint(client):
    description, manual = client.get("/openapi.json").json(), (ROOT / "docs/reference/api.md").read_text()
    endpoints = {f"{method.upper()} {path}" for path, methods in description["paths"].items() for method in methods}
    assert endpoints == set(re.findall(r"(?m)^\| `(\w+ /api/\S+)`", manual))
    assert description["components"]["securitySchemes"]["HTTPBearer"]["scheme"] == "bearer"


def test_the_manuals_mail_filter(client, tmp_path):
    (script,) = re.findall(r"(?s)```python\n(#!.*?)```", (ROOT / "docs/reference/api.md").read_text())
    (tmp_path / "token").write_text(TOKEN + "\n")

    def run_filter(message):
        command = [sys.executable, "-c", script, str(client.base_url), tmp_path / "token"]
        return subprocess.run(command, input=message, capture_output=True, env=os.environ)

    assert run_filter(HARMLESS).stdout == b"X-Threatsift: clean\r\n" + HARMLESS
    assert run_filter(b"x-threatsift: clean\n more\n" + MESSAGE).stdout.split(b"\n", 1) == [
        b"X-Threatsift: alert",
        MESSAGE,
    ]
    envelope = b"From ann@example.org Mon Jan  5 10:00:00 2026\n"
    assert run_filter(envelope + MESSAGE).stdout == envelope + b"X-Threatsift: alert\n" + MESSAGE
    (tmp_path / "token").write_text("wrong")
    refused = run_filter(MESSAGE)
    assert (refused.returncode, refused.stdout) == (75, b"")
