"""A flood's finding with its rule."""

from dataclasses import replace
from ipaddress import ip_network

from threatsift.detectors.ddos.incidents import Incident
from threatsift.detectors.ddos.mitigation.flowspec import flowspec
from threatsift.detectors.ddos.mitigation.matches import dropped_share, fitted
from threatsift.detectors.ddos.mitigation.nftables import nftables
from threatsift.detectors.ddos.mitigation.samples import attack_sample, usual_sample
from threatsift.records.findings import Finding
from threatsift.traffic.addresses import within
from threatsift.traffic.flows.slices import OPENS


def with_rule(finding: Finding, incident: Incident) -> Finding:
    if not (finding.alert and incident.tallies["attack"]):
        return finding
    victim, attack = ip_network(finding.subject), attack_sample(incident)
    usual = usual_sample(incident).filter(within("dst", finding.subject))
    matches = fitted(attack)
    details = {
        "flowspec": flowspec(victim, matches),
        "nftables": nftables(f"threatsift_{finding.id}", victim, matches),
        "rule_attack_share": dropped_share(attack, victim, matches, at_most=False),
        "rule_usual_share": dropped_share(usual, victim, matches, at_most=True),
        # A rule against SYNs drops few of the usual packets, and may yet keep every client out.
        "rule_usual_connections_share": dropped_share(usual.filter(kind=OPENS), victim, matches, at_most=True),
    }
    return replace(finding, details={**finding.details, **details})
