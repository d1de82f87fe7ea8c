"""The names and addresses that alerts are about, one a line, for a resolver, a firewall or a mail filter."""

import ipaddress
import re
from collections.abc import Callable, Iterable, Sequence
from typing import TextIO

import polars as pl

from threatsift._util.phrases import defang_host_in, format_count, join_words
from threatsift.names.lists import read_names
from threatsift.names.urls.parts import describe_sites
from threatsift.output.formats.interface import Writer
from threatsift.records.blocks import FindingBlock
from threatsift.records.findings import Finding, InputReport
from threatsift.records.observables import Observable
from threatsift.traffic.addresses import PRIVATE
from threatsift.traffic.proxies import is_content_network

_USUAL_ROLES = ("peer", "subject", "part")
# By the kind of finding, the roles of the other side, where those are not the usual ones.
_ROLES = {
    # The peer of these is the victim.
    **dict.fromkeys(("scan", "guessing", "break-in"), ("host", "sender")),
    # A page that links to a listed site may itself be innocent.
    "listed": ("peer",),
    # A message's other links, its relays and an address that it merely claims may all be innocent.
    "message": ("part", "lure"),
    # A flood's senders can be forged, and one flow is too little to block on.
    **dict.fromkeys(("flood", "flows"), ()),
    # The host of these is ours, and their peer is its victim.
    **dict.fromkeys(("flooding", "lateral movement", "credential theft", "share encryption"), ()),
}
_NEVER_BLOCKED = (*PRIVATE, "0.0.0.0/8", "224.0.0.0/3", "::/128", "ff00::/8")
# Google's, Cloudflare's, Quad9's and OpenDNS's. Malware talks to them just as everyone does.
_PUBLIC_RESOLVERS = (
    "8.8.8.8", "8.8.4.4", "2001:4860:4860::/48", "1.1.1.0/24", "1.0.0.0/24", "2606:4700:4700::/48", "9.9.9.0/24",
    "149.112.112.0/24", "2620:fe::/48", "208.67.222.0/24", "208.67.220.0/24",
)  # fmt: skip
_PLAIN_NAME = re.compile(r"[a-z0-9_][a-z0-9_.-]{0,252}")
_MOST_NAMED = 5


class BlocklistWriter(Writer):
    """It writes each entry once, with the next input's report or at the end. `inside` are our own networks."""

    shows_inputs = False

    def __init__(self, stream: TextIO, inside: Sequence[str], say: Callable[[str], None]) -> None:
        super().__init__(stream)
        self._say = say
        self._ours = [ipaddress.ip_network(each) for each in (*_NEVER_BLOCKED, *inside)]
        self._resolvers = [ipaddress.ip_network(each) for each in _PUBLIC_RESOLVERS]
        self._seen: set[str] = set()
        self._pending: list[Observable] = []
        self._shared: list[str] = []

    def write_finding(self, finding: Finding) -> None:
        if finding.alert:
            self._add(_pick_other_side(finding))

    def write_block(self, block: FindingBlock) -> None:
        if _ROLES.get(block.kind, _USUAL_ROLES) and block.alerts.any():
            for frame in block.make_frames():
                seen = frame.filter("alert")["observables"].explode().drop_nulls().struct.unnest()
                hosts = seen.filter(pl.col("kind").is_in(("domain", "address")), pl.col("role").is_in(_USUAL_ROLES))
                self._add(Observable(*row) for row in hosts.unique(maintain_order=True).drop_nulls().iter_rows())

    def write_report(self, report: InputReport) -> None:
        self.write_pending()

    def close(self) -> None:
        self.write_pending()
        if self._shared:
            named = join_words([*map(defang_host_in, self._shared[:_MOST_NAMED])])
            self._say(
                f"the list leaves out {format_count(len(self._shared), 'popular or shared host')}, such as {named}"
            )
        super().close()

    def write_pending(self) -> None:
        """Write the entries that have come since the last call. Judging many names at once is much faster."""
        shared = _find_shared([each.value for each in self._pending if each.kind == "domain"])
        for kind, value, _ in self._pending:
            if value in shared or (kind != "domain" and self._is_shared_address(value)):
                self._shared.append(value)
            elif _PLAIN_NAME.fullmatch(value) if kind == "domain" else not _overlaps(value, self._ours):
                self.stream.write(f"{value}\n")
        self._pending.clear()

    def _is_shared_address(self, text: str) -> bool:
        return _overlaps(text, self._resolvers) or is_content_network(ipaddress.ip_network(text))

    def _add(self, observables: Iterable[Observable]) -> None:
        for each in observables:
            # A zone, as in fe80::1%eth0, can hold any text.
            if each.value not in self._seen and (each.kind == "domain" or _is_plain_network(each.value)):
                self._seen.add(each.value)
                self._pending.append(each)


class LiveBlocklistWriter(BlocklistWriter):
    """It writes each entry when its alert comes."""

    def write_finding(self, finding: Finding) -> None:
        super().write_finding(finding)
        self.write_pending()


def _pick_other_side(finding: Finding) -> list[Observable]:
    """Return what to block for an alert: names where it has any, since the address behind one may serve others."""
    roles = _ROLES.get(finding.kind, _USUAL_ROLES)
    seen = [each for each in finding.observables if each.role in roles]
    names = [each for each in seen if each.kind == "domain"]
    addresses = [each for each in seen if each.kind in ("address", "network")]
    # The address of generated names is that of the resolver, and the parts of a message are independent.
    if finding.kind == "generated names":
        return names
    return [*names, *(each for each in addresses if not names or finding.kind == "message")]


def _find_shared(names: Sequence[str]) -> set[str]:
    """Return the names whose blocking would hit others: well-known sites, and services at which anyone can publish."""
    if not names:
        return set()
    sites = describe_sites(pl.Series(names, dtype=pl.String))
    is_service = pl.any_horizontal(
        "is_known", "is_open", "is_bucket", "is_shortener", "is_tracker", "is_gateway", "is_internal"
    )
    # A customer's own name at a provider can be blocked, but not the provider's.
    is_providers = pl.col("own").is_in(("", "www")) | pl.col("name").is_in(read_names("hosting.txt"))
    return set(sites.filter(is_service | is_providers)["name"])


def _is_plain_network(text: str) -> bool:
    try:
        ipaddress.ip_network(text)
    except ValueError:
        return False
    return "%" not in text


def _overlaps(text: str, networks: Iterable[ipaddress.IPv4Network | ipaddress.IPv6Network]) -> bool:
    own = ipaddress.ip_network(text)
    return any(own.version == network.version and own.overlaps(network) for network in networks)
