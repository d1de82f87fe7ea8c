"""Fetching, against a server on loopback and a stubbed resolver. Nothing else is ever connected to."""

import gzip
import socket
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

import threatsift
from tests.synthetic.pages import PHISHING
from threatsift.inputs.pages import fetching

BOMB = gzip.compress(bytes(30 << 20))


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        kind, _, target = self.path[1:].partition("?")
        if kind == "meet":
            self.server.meeting.wait(10)
        self.send_response(302 if kind in ("to", "loop") else 200)
        self.send_header("Location", target or "/loop")
        self.send_header("Content-Type", "application/zip" if kind == "zip" else "text/html")
        self.send_header("Content-Encoding", "gzip" if kind == "bomb" else "identity")
        self.end_headers()
        with suppress(OSError):
            while kind == "drip":
                self.wfile.write(b" ")
                time.sleep(0.05)
            self.wfile.write(BOMB if kind == "bomb" else PHISHING.encode())

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(monkeypatch):
    def resolve(host, port, *arguments, **options):
        if host not in ("site.example", "127.0.0.1"):
            raise socket.gaierror(-2, "Name or service not known")
        return [(socket.AF_INET, socket.SOCK_STREAM, 6, "", ("127.0.0.1", server.server_port))]

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.meeting = [], threading.Barrier(3)
        monkeypatch.setattr(socket, "getaddrinfo", resolve)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def scanned(*inputs, **options):
    reports = []
    return list(
        threatsift.scan(*inputs, on_input=reports.append, **{"fetch": True, "detectors": ["page"], **options})
    ), reports[0]


def test_a_page_is_fetched_through_redirects_and_nothing_on_it_is_loaded(server):
    found, _ = scanned("http://site.example/to?/page", allow_private=True)
    assert (found[0].subject, found[0].details["url"]) == ("http://site.example/to?/page", "http://site.example/page")
    assert server.requests == ["/to?/page", "/page"]


def test_a_private_address_is_refused_before_any_request(server):
    assert "--allow-private" in scanned("http://site.example/")[1].message and not server.requests


def test_every_redirect_is_checked(server, monkeypatch):
    verdicts = iter([True, False])  # as if the name resolved to a public address, and then to a private one
    monkeypatch.setattr(fetching, "is_public", lambda address: next(verdicts))
    assert "private" in scanned("http://site.example/to?/inside")[1].message
    assert server.requests == ["/to?/inside"]


@pytest.mark.parametrize(
    "address",
    ["127.0.0.1", "10.0.0.1", "169.254.0.9", "100.64.0.1", "0.0.0.0", "224.0.0.1", "::1", "fe80::1%eth0", "fd00::1",
     "::ffff:10.0.0.1", "64:ff9b::a00:1", "2002:a00:1::"],
)  # fmt: skip
def test_addresses_that_are_not_public(address):
    assert not fetching.is_public(address) and fetching.is_public("1.2.3.4")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("path", "cause"),
    [("loop", "redirects"), ("bomb", "too large"), ("drip", "too slow"), ("zip", "not a page"),
     ("to?file:///none", "scheme"), ("to?http://gone.example/", "no answer"),
     ("to?http://site.example:x", "malformed")],
)  # fmt: skip
def test_limits(server, monkeypatch, path, cause):
    monkeypatch.setattr(fetching, "DEADLINE_S", 1 if path == "drip" else 20)
    found, report = scanned(f"http://site.example/{path}", allow_private=True)
    assert not found and report.status == "error" and cause in report.message


def test_a_list_is_fetched_concurrently_and_only_when_asked(server, tmp_path):
    lines = "URL\n# reported\nhxxp://site[.]example/meet?1\n\nhttp[:]//site(.)example/meet?2\r\nsite.example/meet?3\n"
    (tmp_path / "links.txt").write_text(lines + "ftp://site.example/\n")
    for given in (tmp_path / "links.txt", "hxxp://site[.]example/", "http://site.example/"):
        assert scanned(given, allow_private=True, fetch=False, detectors=[])[1].status == "ok"
    assert not scanned(tmp_path, fetch=True, allow_private=True)[0] and not server.requests
    found, report = scanned(tmp_path / "links.txt", fetch=True, allow_private=True)
    assert [each.subject for each in found] == [f"http://site.example/meet?{number}" for number in (1, 2, 3)]
    assert (report.status, report.records) == ("partial", 4) and "line 7" in report.message


def test_a_fetched_url_is_judged_both_ways_and_listed_once(server, tmp_path):
    (tmp_path / "feed").write_text("site.example")
    options = {"detectors": [], "intel": tmp_path / "feed", "include_all": True, "allow_private": True}
    found, report = scanned("http://site.example/page", **options)
    assert sorted(each.detector for each in found) == ["intel", "page", "url"] and report.status == "ok"
