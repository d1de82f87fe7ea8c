"""An application flood's finding with the rule that drops its listed sources."""

from collections.abc import Sequence
from dataclasses import replace
from ipaddress import IPv4Network, IPv6Network, ip_network

import polars as pl

from threatsift._util.phrases import format_count
from threatsift.detectors.ddos.application.counts import SOURCE
from threatsift.detectors.ddos.application.rules import RANDOM_SUBDOMAINS
from threatsift.detectors.ddos.mitigation.matches import Match
from threatsift.detectors.ddos.mitigation.nftables import write_nftables
from threatsift.records.findings import Finding
from threatsift.traffic.addresses import is_ours, make_address, split_address
from threatsift.traffic.packets.schema import TCP
from threatsift.traffic.proxies import is_content_network

_ANYWHERE = {4: "0.0.0.0/0", 6: "::/0"}
# An access log does not say which of them a request came to.
_USUAL_PORTS = (80, 443)
# A source with this many paths and user agents also carries honest visitors.
_SHARED_VARIETY = 5


def add_rule(finding: Finding, rows: pl.DataFrame, inside: Sequence[str]) -> Finding:
    """Add the rule to an alert, which was made of these counts.

    Lookups get none, since their sources are resolvers that others use too, or are forged.
    """
    details = finding.details
    if not finding.alert or RANDOM_SUBDOMAINS in details["vectors"]:
        return finding
    sources = [ip_network(source["address"]) for source in details["top_sources"]]
    proxies = _find_proxies(sources, rows, inside, is_own_log=not details["port"])
    if proxies:
        reason = f"no rule drops {format_count(len(proxies), 'source')} through which other visitors seem to come too"
        finding = replace(finding, reasons=(*finding.reasons, reason))
    ports = tuple((port, port) for port in ([details["port"]] if details["port"] else _USUAL_PORTS))
    tables = []
    for version, anywhere in _ANYWHERE.items():
        own = tuple(source for source in sources if source.version == version and source not in proxies)
        if own:
            match = Match(((TCP, TCP),), 0, dst_ports=ports, sources=own)
            tables.append(write_nftables(f"threatsift_{finding.id}", ip_network(anywhere), [match]))
    return replace(finding, details={**details, "nftables": "\n".join(tables)}) if tables else finding


def _find_proxies(
    sources: Sequence[IPv4Network | IPv6Network], rows: pl.DataFrame, inside: Sequence[str], is_own_log: bool
) -> set[IPv4Network | IPv6Network]:
    """Return the sources that pass on other visitors: content networks, load balancers and shared gateways."""
    varieties = pl.col("path_variety", "agent_variety").bitwise_or().bitwise_count_ones()
    varied = rows.group_by(SOURCE).agg(varieties >= _SHARED_VARIETY).filter("path_variety", "agent_variety")
    shared = {make_address(*halves) for halves in varied[SOURCE].iter_rows()}
    return {
        source
        for source in sources
        if source[0] in shared
        or source.is_loopback
        or is_content_network(source)
        or (is_own_log and is_ours(split_address(source[0]), inside))
    }
