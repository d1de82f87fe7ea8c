"""Certificates, redirects and proxies. One server on loopback plays the proxy and every site behind it."""

import socket
import socketserver
import ssl
import threading
from contextlib import suppress

import pytest
import trustme

import threatsift
from tests.synthetic.pages import PHISHING
from threatsift.detectors.page.fetched import weigh_fetch
from threatsift.errors import InputError, UsageError
from threatsift.inputs.pages import fetching
from threatsift.records.pages import Page

AUTHORITY = trustme.CA()


class Handler(socketserver.BaseRequestHandler):
    def handle(self):
        with suppress(OSError):
            connection = self.request
            if connection.recv(1, socket.MSG_PEEK) == b"\5":
                connection.recv(99)
                connection.sendall(b"\5\0")
                self.server.seen.append(connection.recv(999)[5:-2].decode())
                connection.sendall(b"\5\0\0\1" + bytes(6))
            elif connection.recv(1, socket.MSG_PEEK) == b"C":
                self.server.seen.append(connection.recv(9999).decode())
                connection.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            if connection.recv(1, socket.MSG_PEEK) == b"\x16":
                connection = self.server.tls.wrap_socket(connection, server_side=True)
            with connection:
                self.server.seen.append(request := connection.recv(9999).decode())
                target = request.partition(" HTTP/")[0].partition("?")[2]
                status = (
                    "407 No" if "/locked" in request else f"302 Found\r\nLocation: {target}" if target else "200 OK"
                )
                connection.sendall(f"HTTP/1.0 {status}\r\n\r\n{PHISHING}".encode())


@pytest.fixture
def server(monkeypatch):
    def resolve(host, port, *arguments, **options):
        server.looked_up.add(host)
        return [(socket.AF_INET, socket.SOCK_STREAM, 6, "", server.server_address)]

    trusting, unchecked = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), fetching._make_tls_context(False)
    AUTHORITY.configure_trust(trusting)
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        server.seen, server.looked_up, server.tls = [], set(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        server.trusting = lambda: monkeypatch.setattr(
            fetching, "_make_tls_context", {True: trusting, False: unchecked}.get
        )
        AUTHORITY.issue_cert("site.example").configure_cert(server.tls)
        monkeypatch.setattr(socket, "getaddrinfo", resolve)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def fetched(url, **options):
    (finding,) = threatsift.scan(url, fetch=True, include_all=True, detectors=["page"], **options)
    return finding


def test_a_bad_certificate_is_evidence_and_the_link_is_requested_once(server):
    doubted = fetched("https://site.example/", allow_private=True)
    assert "issuer" in doubted.details["certificate_problem"] and len(server.seen) == 1
    assert any("certificate" in reason for reason in doubted.reasons)
    server.trusting()
    assert "certificate_problem" not in fetched("https://site.example/", allow_private=True).details
    assert "mismatch" in fetching.fetch("https://other.example/", True, None).certificate_problem


def test_the_chain_of_redirects_is_evidence(server):
    finding = fetched(first := "https://site.example/?http://b.example/?http://c.example/", allow_private=True)
    assert finding.details["redirects"] == [first, "http://b.example/?http://c.example/"]
    assert "it was reached by redirects from site[.]example, then b[.]example" in finding.reasons


@pytest.mark.parametrize(
    ("redirects", "counts"),
    [(["http://a.example/", "https://a.example/"], False), (["https://short.example/"], False),
     (["https://short.example/", "https://b.example/"], True), (["https://a.example/", "http://a.example/"], True)],
)  # fmt: skip
def test_only_unusual_redirects_raise_the_score(redirects, counts):
    page = Page("", "", "https://www.a.example/", redirects=tuple(redirects))
    assert (sum(each.push for each in weigh_fetch(page)) > 0) == counts


@pytest.mark.parametrize("scheme", ["http", "https"])
@pytest.mark.parametrize("proxy", ["http", "socks5", "socks5h"])
def test_only_the_proxy_learns_the_name(server, proxy, scheme):
    finding = fetched(f"{scheme}://site.example/", proxy=f"{proxy}://proxy.example")
    assert finding.alert and ("certificate_problem" in finding.details) == (scheme == "https")
    assert server.looked_up == {"proxy.example", "127.0.0.1"} and "site.example" in server.seen[0]


def test_the_password_goes_to_the_proxy_alone(server):
    server.trusting()
    fetching.fetch("https://site.example/", False, proxy := "http://me:secret@proxy.example:3128")
    assert ["Proxy-Authorization" in request for request in server.seen] == [True, False]
    with pytest.raises(InputError, match="refused by the proxy") as refusal:
        fetching.fetch("http://site.example/locked", False, proxy)
    assert "secret" not in str(refusal.value)


@pytest.mark.parametrize(
    "host", ["127.0.0.1", "2130706433", "0x7f.1", "[::1]", "10.0.0.1.", "localhost", "db.internal"]
)
def test_what_is_plainly_private_is_not_asked_of_the_proxy(server, host):
    with pytest.raises(InputError, match="private"):
        fetching.fetch(f"http://site.example/?http://{host}/", False, "http://proxy.example")
    assert len(server.seen) == 1


def test_a_dead_proxy_is_not_gone_around(monkeypatch):
    def resolve(host, *arguments, **options):
        names.append(host)
        raise socket.gaierror(-2, "Name or service not known")

    names = []
    monkeypatch.setattr(socket, "getaddrinfo", resolve)
    with pytest.raises(InputError, match="through the proxy"):
        fetched("http://site.example/", proxy="socks5://proxy.example")
    assert names == ["proxy.example"]


@pytest.mark.parametrize("proxy", ["", "proxy.example:3128", "socks4://proxy.example", "http://me:secret@proxy:x"])
def test_a_proxy_that_cannot_be_used_stops_the_scan(proxy):
    with pytest.raises(UsageError, match="--proxy takes"):
        list(threatsift.scan(b"<p>", proxy=proxy))
