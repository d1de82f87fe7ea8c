"""The addresses, ports, names, URLs and commits that a finding is about, each in one spelling."""

import ipaddress
import re
from contextlib import suppress
from typing import Literal, NamedTuple

ObservableKind = Literal["address", "network", "port", "domain", "url", "commit", "hash", "email"]
# `host` acts and `peer` is what it talks to. A flood has a `victim`, and `sender`s if all of them are known.
# A page or a commit is the finding's `subject`.
# A message has a `part` for each link or attachment that makes it alert, a `lure` for what is suspect in one that would
# alert without them, and `content` for the rest. Its sender is a verified `signer`, an unverified `author`, or merely
# `claimed` if it may be an innocent party's address. A `relay` passed it on.
Role = Literal[
    "host", "peer", "victim", "sender", "subject", "part", "lure", "content", "signer", "author", "claimed", "relay"
]


class Observable(NamedTuple):
    """One value that a finding is about, with its kind and its role."""

    kind: ObservableKind
    value: str
    role: Role


def of_address(text: str, role: Role) -> Observable:
    """Make the observable of an address, or of a network in CIDR notation."""
    return Observable("network" if "/" in text else "address", text, role)


def of_port(port: int, protocol: str | None, role: Role) -> Observable:
    """Make the observable of a port, with its protocol if that is known."""
    return Observable("port", f"{port}/{protocol}" if protocol else str(port), role)


def of_host(name: str, role: Role) -> tuple[Observable, ...]:
    """Return the observable of a host name or an address, or nothing if it is neither."""
    with suppress(ValueError):
        return (Observable("address", str(ipaddress.ip_address(name)), role),)
    with suppress(ValueError):
        domain = normalize_domain(name)
        if domain:
            return (Observable("domain", domain, role),)
    return ()


def of_url(url: str, role: Role) -> tuple[Observable, ...]:
    """Return the URL, and then the host that a browser would go to; nothing if it has none."""
    try:
        plain, host = _read_url(url)
    except ValueError:
        return ()
    return Observable("url", plain, role), *of_host(host, role)


def normalize_domain(name: str) -> str:
    """Spell a host name in lower-case ASCII."""
    return name.lower().rstrip(".").encode("idna").decode()


def normalize_url(url: str) -> str:
    """Spell a URL with a scheme, with its host in lower case, and without its fragment."""
    return _read_url(url)[0]


def _read_url(url: str) -> tuple[str, str]:
    """Return a URL's plain spelling, and its host."""
    from threatsift.names.urls.parsing import parse_url

    url = url.strip() if "://" in url else f"http://{url.strip()}"
    parsed, parts = parse_url(url), re.match(r"([^:]*://[^/?#]*)/?([^?#]*)(\?[^#]+)?", url)
    if not parsed or not parts:
        raise ValueError("is a URL without a host")
    return f"{parts[1].lower()}/{parts[2]}{parts[3] or ''}", parsed.host
