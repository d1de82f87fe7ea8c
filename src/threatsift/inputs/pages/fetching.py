"""Fetching one page, within limits, and never from a private address unless that is allowed."""

import ipaddress
import re
import socket
import ssl
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import cache
from typing import Any
from urllib.parse import unquote

import httpcore
import httpx
from socksio import SOCKSError

from threatsift._util.markup import MAX_PAGE_BYTES
from threatsift.errors import InputError
from threatsift.inputs.pages.bodies import decode_body, decompress
from threatsift.inputs.pages.interface import is_page_type
from threatsift.records.pages import Page

DEADLINE_S, MAX_REDIRECTS = 20.0, 8
_HEADERS = {"User-Agent": "Mozilla/5.0 (compatible; threatsift)", "Accept": "text/html,*/*", "Accept-Encoding": "gzip"}
# Ranges whose last 32 bits are an IPv4 address: mapped, compatible and NAT64.
_EMBEDDING = tuple(map(ipaddress.IPv6Network, ("::ffff:0:0/96", "::/96", "64:ff9b::/96")))
_LOCAL_NAME = re.compile(r"^[^.]*$|\.(localhost|local|localdomain|internal|intranet|lan|home|corp|arpa)$")
_PROXY_WANTS_PASSWORD = 407


def is_public(text: str) -> bool:
    """Say whether an address is on the public Internet, also where it has an IPv4 address inside."""
    address = ipaddress.ip_address(text.partition("%")[0])
    if isinstance(address, ipaddress.IPv6Address):
        if address.is_site_local or address in ipaddress.IPv6Network("64:ff9b:1::/48"):
            return False
        embeds = any(address in network for network in _EMBEDDING)
        address = ipaddress.IPv4Address(int(address) % 2**32) if embeds else address.sixtofour or address
    return address.is_global and not address.is_multicast


def _looks_public(host: str) -> bool:
    """Judge a host without a lookup. An address may be written as one number, or in hexadecimal or octal."""
    host = unquote(host).lower().rstrip(".")
    with suppress(OSError, ValueError):
        return is_public(host if ":" in host else socket.inet_ntoa(socket.inet_aton(host)))
    return host.isascii() and not _LOCAL_NAME.search(host)


def _refuse_private(host: str) -> InputError:
    return InputError(f"a private address ({host} is loopback, private or link-local; see --allow-private)")


class _Guard(httpcore.SyncBackend):
    """A network backend that resolves a name once, and connects to the very address that it checked."""

    def __init__(self, allow_private: bool, resources: ExitStack) -> None:
        self._allow_private, self._resources = allow_private, resources
        self.deadline = time.monotonic() + DEADLINE_S

    def connect_tcp(self, host: str, port: int, *unused: Any, **options: Any) -> httpcore.NetworkStream:
        addresses = [str(entry[4][0]) for entry in socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)]
        if not self._allow_private and not all(map(is_public, addresses)):
            raise _refuse_private(host)
        for untried, address in zip(range(len(addresses), 0, -1), addresses, strict=True):
            try:
                stream = super().connect_tcp(address, port, max(0.01, (self.deadline - time.monotonic()) / untried))
                break
            except (httpcore.ConnectError, httpcore.ConnectTimeout):
                if untried == 1:
                    raise
        # A timeout on each read would let a server drip bytes for ever.
        twin = self._resources.enter_context(stream.get_extra_info("socket").dup())
        timer = threading.Timer(self.deadline - time.monotonic(), _cut, [twin])
        timer.daemon = True
        timer.start()
        self._resources.callback(timer.cancel)
        return stream


def _cut(connection: socket.socket) -> None:
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)


@cache
def _make_tls_context(is_checked: bool) -> ssl.SSLContext:
    return httpx.create_ssl_context(verify=is_checked, trust_env=False)


def _make_proxy(text: str) -> httpcore.Proxy:
    """Describe a proxy to httpcore, which hands a SOCKS proxy the name under either of its schemes."""
    proxy = httpx.Proxy(text)
    port = proxy.url.port or (1080 if proxy.url.scheme.startswith("socks") else None)
    url = httpcore.URL(scheme=proxy.url.raw_scheme, host=proxy.url.raw_host, port=port, target=b"/")
    return httpcore.Proxy(url, proxy.raw_auth)


def fetch(url: str, allow_private: bool, proxy: str | None) -> Page:
    """Fetch a page. It keeps `url` as its subject, and gets the last of the redirects as its URL."""
    with ExitStack() as resources:
        # With a proxy, the guard connects to nothing else, and the user chose where the proxy is.
        guard = _Guard(allow_private or bool(proxy), resources)

        def make_pool(is_checked: bool) -> httpcore.ConnectionPool:
            way = _make_proxy(proxy) if proxy else None
            return httpcore.ConnectionPool(_make_tls_context(is_checked), way, network_backend=guard)

        try:
            page = replace(_follow(make_pool, httpx.URL(url), bool(proxy) and not allow_private), subject=url)
            if time.monotonic() < guard.deadline:
                return page
        except (httpx.InvalidURL, ValueError, OverflowError) as error:
            raise InputError(f"a malformed URL ({error})") from None
        except (httpcore.ProxyError, SOCKSError) as error:
            if time.monotonic() < guard.deadline:
                raise InputError(f"refused by the proxy ({error})") from None
        except (httpcore.NetworkError, httpcore.ProtocolError, httpcore.TimeoutException, OSError) as error:
            if time.monotonic() < guard.deadline:
                raise InputError(f"no answer{' through the proxy' if proxy else ''} ({error})") from None
        raise InputError(f"too slow (over {DEADLINE_S:g} s)")


def _follow(pool: Callable[[bool], httpcore.ConnectionPool], url: httpx.URL, checks_names: bool) -> Page:
    redirects: list[str] = []
    while len(redirects) <= MAX_REDIRECTS:
        if url.scheme not in ("http", "https") or not url.host:
            raise InputError(f"another scheme (only http and https are fetched, not {url.scheme})")
        if checks_names and not _looks_public(url.raw_host.decode()):
            raise _refuse_private(url.host)
        problem = None
        try:
            answer = _request(pool(True), url)
        except httpcore.ConnectError as error:
            cause = next(iter(error.args), None)
            if not isinstance(cause, ssl.SSLCertVerificationError):
                raise
            # No request was sent yet, so a one-time link is still unspent. Nothing secret is ever sent.
            problem, answer = cause.verify_message.rstrip("."), _request(pool(False), url)
        if isinstance(answer, Page):
            return replace(answer, redirects=tuple(redirects), certificate_problem=problem)
        redirects.append(str(url))
        url = answer
    raise InputError(f"too many redirects (over {MAX_REDIRECTS})")


def _request(pool: httpcore.ConnectionPool, url: httpx.URL) -> Page | httpx.URL:
    """Return the page, or where it redirects."""
    target = httpcore.URL(scheme=url.raw_scheme, host=url.raw_host, port=url.port, target=url.raw_path)
    with pool, pool.stream("GET", target, headers=[("Host", url.netloc), *_HEADERS.items()]) as response:
        headers = httpx.Headers(response.headers)
        if response.status == _PROXY_WANTS_PASSWORD:
            raise httpcore.ProxyError("407 Proxy Authentication Required")
        if 300 <= response.status < 400 and "location" in headers:
            return url.join(headers["location"])
        content_type = headers.get("content-type")
        if not is_page_type(content_type):
            raise InputError(f"not a page (it is {str(content_type)[:60]})")
        body = decompress(_read_body(response), headers.get("content-encoding", ""))
        return Page(str(url), decode_body(body, content_type), str(url), response.status)


def _read_body(response: httpcore.Response) -> bytes:
    """Read enough to tell whether it is too large."""
    body = bytearray()
    for piece in response.iter_stream():
        body += piece
        if len(body) > MAX_PAGE_BYTES:
            break
    return bytes(body)
