"""The addresses, ports, names, URLs and commits that a finding is about, each in one spelling."""

import ipaddress
from contextlib import suppress
from typing import Literal, NamedTuple
from urllib.parse import urlsplit

ObservableKind = Literal["address", "network", "port", "domain", "url", "commit", "hash"]
# `host` acts and `peer` is what it talks to. A flood has a `victim`, and `sender`s if all of them are known.
# A page or a commit is the finding's `subject`. A message has a `part` for each link or attachment that alerts.
Role = Literal["host", "peer", "victim", "sender", "subject", "part"]


class Observable(NamedTuple):
    kind: ObservableKind
    value: str
    role: Role


def of_address(text: str, role: Role) -> Observable:
    """An address, or a network in CIDR notation."""
    return Observable("network" if "/" in text else "address", text, role)


def of_port(port: int, protocol: str | None, role: Role) -> Observable:
    return Observable("port", f"{port}/{protocol}" if protocol else str(port), role)


def of_host(name: str, role: Role) -> tuple[Observable, ...]:
    """A host name or an address; nothing if it is neither."""
    with suppress(ValueError):
        return (Observable("address", str(ipaddress.ip_address(name)), role),)
    with suppress(ValueError):
        return (Observable("domain", domain, role),) if (domain := plain_domain(name)) else ()
    return ()


def of_url(url: str, role: Role) -> tuple[Observable, ...]:
    """The URL, and then its host; nothing if it has none."""
    try:
        plain = plain_url(url)
    except ValueError:
        return ()
    return Observable("url", plain, role), *of_host(urlsplit(plain).hostname or "", role)


def plain_domain(name: str) -> str:
    return name.lower().rstrip(".").encode("idna").decode()


def plain_url(url: str) -> str:
    parts = urlsplit(url if "://" in url else f"http://{url}")
    if not parts.hostname:
        raise ValueError("is a URL without a host")
    return parts._replace(netloc=parts.netloc.lower(), path=parts.path or "/", fragment="").geturl()
