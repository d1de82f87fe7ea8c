"""A flood's finding with its rule."""

from dataclasses import replace
from ipaddress import ip_network

from threatsift.detectors.ddos.mitigation.flowspec import write_blackhole, write_flowspec
from threatsift.detectors.ddos.mitigation.matches import are_in_network, fit_matches, measure_dropped_share
from threatsift.detectors.ddos.mitigation.nftables import write_nftables
from threatsift.detectors.ddos.mitigation.samples import get_attack_sample, get_usual_sample
from threatsift.detectors.ddos.packets.incidents import Incident
from threatsift.records.findings import Finding
from threatsift.traffic.flows.slices import OPENS


def add_rule(finding: Finding, incident: Incident) -> Finding:
    """Add the rules to an alert's details, with the shares of the attack and of usual traffic that they drop."""
    if not (finding.alert and len(incident.attack)):
        return finding
    victim, attack = ip_network(finding.subject), get_attack_sample(incident)
    usual = get_usual_sample(incident)
    usual = usual[are_in_network(usual, "dst", victim)]
    openings = usual[usual["kind"] == OPENS]
    matches = fit_matches(attack)
    details = {
        "flowspec": write_flowspec(victim, matches),
        "nftables": write_nftables(f"threatsift_{finding.id}", victim, matches),
        "rule_attack_share": measure_dropped_share(attack, victim, matches, at_most=False),
        "rule_usual_share": measure_dropped_share(usual, victim, matches, at_most=True),
        # A rule against SYNs drops few of the usual packets, and may yet keep every client out.
        "rule_usual_connections_share": measure_dropped_share(openings, victim, matches, at_most=True),
    }
    # Blackholing a prefix would take a whole network off the internet.
    if not incident.target.on_prefix:
        details["blackhole"] = write_blackhole(victim)
    return replace(finding, details={**finding.details, **details})
