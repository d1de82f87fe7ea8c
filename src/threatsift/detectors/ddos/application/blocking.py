"""An application flood's finding with the rule that drops its listed sources."""

from dataclasses import replace
from ipaddress import ip_network

from threatsift.detectors.ddos.application.rules import RANDOM_SUBDOMAINS
from threatsift.detectors.ddos.mitigation.matches import Match
from threatsift.detectors.ddos.mitigation.nftables import write_nftables
from threatsift.records.findings import Finding
from threatsift.traffic.packets.schema import TCP

_ANYWHERE = {4: "0.0.0.0/0", 6: "::/0"}
# An access log does not say which of them a request came to.
_USUAL_PORTS = (80, 443)


def add_rule(finding: Finding) -> Finding:
    """Add the rule to an alert.

    Lookups get none, since their sources are resolvers that others use too, or are forged.
    """
    details = finding.details
    if not finding.alert or RANDOM_SUBDOMAINS in details["vectors"]:
        return finding
    sources = [ip_network(source["address"]) for source in details["top_sources"]]
    ports = tuple((port, port) for port in ([details["port"]] if details["port"] else _USUAL_PORTS))
    tables = []
    for version, anywhere in _ANYWHERE.items():
        own = tuple(source for source in sources if source.version == version)
        if own:
            match = Match(((TCP, TCP),), 0, dst_ports=ports, sources=own)
            tables.append(write_nftables(f"threatsift_{finding.id}", ip_network(anywhere), [match]))
    return replace(finding, details={**details, "nftables": "\n".join(tables)})
