"""Nothing is shown or changed without the token, under a foreign name or from a foreign page."""

import socket
import time

import httpx
import pytest

from tests.server.serving import MOST_UPLOAD_BYTES, TOKEN
from tests.support import ROOT
from threatsift import UsageError
from threatsift.server.access import SESSION_S, Access

PAGES = ("/", "/marks", "/inputs", "/scan", "/hosts/10.1.0.28", "/peers/a.example", "/search?q=a", "/nowhere")
DECISION = {"ids": ["0"], "decision": "benign"}


@pytest.fixture
def stranger(client):
    with httpx.Client(base_url=client.base_url, trust_env=False) as stranger:
        yield stranger


@pytest.mark.slow
def test_everything_needs_the_token(client, stranger):
    described = client.get("/openapi.json").json()["paths"]
    requests = [(method, path) for path, methods in described.items() for method in methods]
    requests += [("get", path) for path in (*PAGES, "/openapi.json", f"/?token={TOKEN}")]
    for method, path in [*requests, ("post", "/scan"), ("post", "/search")]:
        for headers in ({}, {"Authorization": "Bearer wrong"}, {"Authorization": TOKEN}):
            answer = stranger.request(method, path, headers=headers)
            assert answer.status_code == 401 and "10.1.0" not in answer.text, path
    assert stranger.get("/static/%2e%2e/access.py").status_code == 404


@pytest.mark.slow
def test_a_cookie_changes_nothing_for_another_site(client, stranger):
    own = {"Origin": str(client.base_url).rstrip("/")}
    assert stranger.post("/sign-in", content="wrong", headers=own).status_code == 401
    cookie = stranger.post("/sign-in", content=TOKEN, headers=own).headers["set-cookie"]
    assert "HttpOnly" in cookie and TOKEN not in cookie
    assert stranger.get("/").status_code == 200
    origins = [{}, {"Origin": "null"}, {"Origin": "https://a.example"}, {"Origin": "http://127.0.0.1:1"}, own]
    statuses = [stranger.post("/api/marks", json=DECISION, headers=each).status_code for each in origins]
    assert statuses == [401, 403, 403, 403, 400]
    stranger.post("/sign-out", headers=own)
    assert stranger.get("/").status_code == 401


@pytest.mark.slow
def test_a_foreign_name_is_refused_and_every_answer_has_the_policy(client):
    answers = [client.get("/", headers={"Host": host}) for host in ("console.example", "localhost:9", "a.example")]
    assert [answer.status_code for answer in answers] == [200, 200, 400]
    for answer in (*answers, *map(client.get, PAGES)):
        policy = answer.headers["content-security-policy"]
        assert "default-src 'none'" in policy and "unsafe" not in policy
        assert answer.headers["cache-control"] == "no-store"


@pytest.mark.slow
def test_a_large_body_is_refused_whether_or_not_it_states_its_length(client):
    content = b"x" * (MOST_UPLOAD_BYTES + 1)
    for body in (content, iter([content])):
        assert client.post("/api/scan", content=body).status_code == 413


@pytest.mark.slow
def test_no_url_is_fetched_and_no_path_is_read(client):
    path = str(ROOT / "examples/statement.eml")
    with socket.create_server(("127.0.0.1", 0)) as own:
        url = f"http://127.0.0.1:{own.getsockname()[1]}/login"
        for body in (url, path, f"file://{path}"):
            for name in (body, "", "-"):
                query = {"name": name, "all": True, "fetch": True, "allow_private": True}
                found = client.post("/api/scan", params=query, content=body).json()["findings"]
                assert {each["detector"] for each in found} <= {"url"}
        assert client.post("/api/hunt", content=str(ROOT / "examples/indicators.txt")).status_code == 400
        own.setblocking(False)
        with pytest.raises(BlockingIOError):
            own.accept()


@pytest.mark.parametrize(
    ("listening", "host", "is_answered"),
    [
        ("127.0.0.1", "[::1]:8470", True),
        ("127.0.0.1", "192.0.2.7:8470", False),
        ("0.0.0.0", "192.0.2.7:8470", True),
        ("0.0.0.0", "[2001:db8::1]", True),
        ("0.0.0.0", "127.0.0.1.a.example", False),
        ("0.0.0.0", "localhost@a.example", False),
        ("0.0.0.0", "", False),
        ("0.0.0.0", ":80", False),
    ],
)
def test_the_names_that_a_server_answers_to(listening, host, is_answered):
    assert Access(TOKEN, listening).answers_to(host) == is_answered


def test_a_session_ends_in_time_and_with_its_token(monkeypatch):
    access = Access(TOKEN)
    cookie, later = access.open_session(), time.time() + SESSION_S + 1
    assert access.is_session(cookie) and not Access("another").is_session(cookie)
    assert not any(map(access.is_session, ("", "9" + cookie, "é.é")))
    monkeypatch.setattr(time, "time", lambda: later)
    assert not access.is_session(cookie)


def test_a_short_token_is_only_for_loopback():
    with pytest.raises(UsageError, match="at least 16"):
        Access("short", "0.0.0.0")
