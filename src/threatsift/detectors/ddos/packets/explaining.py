"""An incident in the words of the field."""

import ipaddress
from collections import Counter
from collections.abc import Sequence
from typing import Any

from threatsift._util.phrases import format_count, format_duration, join_words
from threatsift.detectors.ddos import vectors
from threatsift.detectors.ddos.mitigation.bpf import write_filter
from threatsift.detectors.ddos.packets.incidents import Incident, list_largest
from threatsift.detectors.ddos.packets.rules import FEW_SOURCES, MANY_SOURCES
from threatsift.detectors.ddos.packets.thresholds import find_threshold
from threatsift.records.findings import utc_time
from threatsift.records.observables import of_address
from threatsift.records.thresholds import Threshold
from threatsift.traffic.addresses import is_ours, make_address, split_address
from threatsift.traffic.packets.schema import GRE

_UNSOLICITED = {
    vectors.SYN: "of handshakes were never completed",
    vectors.SYN_ACK: "of SYN-ACKs answer no SYN that was seen",
    vectors.ACK: "of ACKs belong to no connection that was seen",
    vectors.RST: "of resets belong to no connection that was seen",
    vectors.ODD_TCP: "of these TCP packets belong to no connection that was seen",
    vectors.FRAGMENT: "of fragments belong to no exchange that was seen",
}
_CHART_POINTS, _MOST_SENDERS = 120, 100
# Shorter spans may be no more than the step of a clock, and longer ones hold a whole second.
_BURST_S = (0.002, 2)


def describe(incident: Incident, thresholds: Sequence[Threshold] = ()) -> dict[str, Any]:
    """Return the fields of the incident's finding."""
    shares = _compute_vector_shares(incident)
    ports = {vector: _find_aimed_port(incident, vector) for vector in shares}
    victim = _find_prefix(incident) if incident.target.on_prefix else str(make_address(*incident.target[1:]))
    top_sources = [
        (str(make_address(*source)), count) for source, count in list_largest(incident.counts["sources"], 10)
    ]
    few = top_sources[: FEW_SOURCES - 1]
    few = few if sum(count for _, count in few) >= 0.999 * incident.packets else []
    major = [vector for vector, share in shares.items() if share >= 0.2 or vector == next(iter(shares))]
    labels = list(dict.fromkeys(map(vectors.spell_label, major)))
    if incident.counts["protocols"][GRE,] >= 0.9 * incident.counts["vectors"][vectors.OTHER_IP,]:
        labels = ["GRE flood" if label == vectors.spell_label(vectors.OTHER_IP) else label for label in labels]
    title = " and ".join(labels) if len(labels) <= 2 else f"{labels[0]} and {len(labels) - 1} more vectors"
    packet_rate, byte_rate = _compute_burst_rates(incident) or map(max, zip(*incident.per_second.values(), strict=True))
    details = {
        "vectors": list(dict.fromkeys(map(vectors.spell_name, shares))),
        "sources": incident.sources,
        "packets": round(incident.packets),
        "bytes": round(incident.ip_bytes),
        "peak_packets_per_s": round(packet_rate),
        "peak_bits_per_s": round(8 * byte_rate),
        "usual_packets_per_s": incident.usual_rate and round(incident.usual_rate),
        "top_sources": [{"address": source, "packets": round(count)} for source, count in top_sources],
        "bpf": write_filter(victim, ports, [source for source, _ in few]),
        "packets_per_s": _make_chart(incident),
    }
    if incident.sampling > 1:
        details["sampling"] = incident.sampling
    exporters = [name for (name,), count in incident.counts["exporters"].items() if count >= 0.05 * incident.packets]
    if len(exporters) > 1:
        details["exporters"] = sorted(exporters)
    reasons = _list_reasons(incident, shares, ports, details)
    threshold = find_threshold(victim, thresholds)
    if threshold:
        reasons.append(f"{incident.strength:,.1f} times the threshold that is set for {threshold.network}")
    senders = [source for source, _ in top_sources] if len(top_sources) == incident.sources else []
    return {
        "subject": victim,
        "kind": "flood",
        "host": victim,
        "ports": tuple(sorted({port for port in ports.values() if port})),
        "observables": (of_address(victim, "victim"), *(of_address(sender, "sender") for sender in senders)),
        "title": f"{title[0].upper()}{title[1:]} from {format_count(incident.sources, 'source')}",
        "start": utc_time(incident.first_us),
        "end": utc_time(incident.last_us),
        "reasons": tuple(reasons),
        "details": details,
    }


def list_inside_senders(incident: Incident, victim: str, inside: Sequence[str]) -> dict[str, int]:
    """Return the packets of our own hosts, the busiest first, if they send nearly all of a flood to an outsider."""
    target = (
        ipaddress.ip_network(victim).network_address
        if incident.target.on_prefix
        else make_address(*incident.target[1:])
    )
    if is_ours(split_address(target), inside):
        return {}
    busiest = list_largest(incident.counts["sources"], _MOST_SENDERS)
    # Random forged sources are seldom ours, so most floods are told apart by their first few.
    if not any(is_ours(source, inside) for source, _ in busiest[:3]):
        return {}
    ours = {str(make_address(*source)): round(count) for source, count in busiest if is_ours(source, inside)}
    return ours if sum(ours.values()) >= 0.9 * sum(count for _, count in busiest) else {}


def _list_reasons(
    incident: Incident, shares: dict[int, float], ports: dict[int, int | None], details: dict[str, Any]
) -> list[str]:
    main, peak = next(iter(shares)), details["peak_packets_per_s"]
    when = "while it lasted" if _compute_burst_rates(incident) else "in the busiest second"
    reasons = [
        f"{peak:,} packets/s and {details['peak_bits_per_s'] / 1e6:,.1f} Mbit/s {when}",
        f"{format_count(details['packets'], 'packet')} in "
        f"{format_duration((incident.last_us - incident.first_us) / 1e6)}",
    ]
    share = f"{incident.unsolicited / incident.packets:.0%}"
    if incident.sampling > 1:
        reasons.append(
            f"estimated from 1 in {incident.sampling:,} packets, less what the victim's other traffic accounts for"
        )
    elif main >= vectors.AMPLIFICATION:
        reasons.append(
            f"{share} of replies from UDP port {main - vectors.AMPLIFICATION} answer no request that was seen"
        )
    elif main != vectors.ICMP:
        reasons.append(f"{share} {_UNSOLICITED.get(main, 'of these packets got no reply that was seen')}")
    if "exporters" in details:
        reasons.append(
            f"added up from the samples of {join_words(details['exporters'])}; if one of them lies behind another, "
            "name it with --inner-exporter, or these rates are too high"
        )
    if incident.usual_rate and incident.usual_rate >= 1 and peak >= 2 * incident.usual_rate:
        reasons.append(
            f"{peak / incident.usual_rate:,.0f} times the {incident.usual_rate:,.0f} packets/s it received before"
        )
    if incident.target.on_prefix:
        reasons.append("spread over the addresses of the prefix")
    if len(shares) > 1:
        reasons.append(
            ", ".join(
                f"{share:.0%} {vectors.spell_label(vector).removesuffix(' flood')}" for vector, share in shares.items()
            )
        )
    if ports[main]:
        reasons.append(f"aimed at port {ports[main]}")
    for (size,), count in list_largest(incident.counts["sizes"], 1):
        if size and count >= 0.8 * incident.packets:
            reasons.append(f"{count / incident.packets:.0%} of packets are {size:,} bytes long")
    return reasons


def _compute_burst_rates(incident: Incident) -> tuple[float, float] | None:
    """Return packets and bytes a second, if the incident is so short that no second's count shows its rate."""
    seconds = (incident.last_us - incident.first_us) / 1e6
    # The starts of a few logged flows say nothing of how fast their packets came.
    if not _BURST_S[0] <= seconds < _BURST_S[1] or (incident.is_logged and incident.sources < MANY_SOURCES):
        return None
    if incident.packets / seconds <= max(packets for packets, _ in incident.per_second.values()):
        return None
    return incident.packets / seconds, incident.ip_bytes / seconds


def _compute_vector_shares(incident: Incident) -> dict[int, float]:
    """Return the shares of the vectors that matter, largest first.

    Fragments come last, so that a flood is named after the traffic that they continue.
    """
    shares = {vector: count / incident.packets for (vector,), count in list_largest(incident.counts["vectors"], 32)}
    main = next(iter(shares))
    shares = {
        vector: share
        for vector, share in shares.items()
        if vector == main or share >= 0.1 or (share >= 0.01 and incident.vector_strengths[vector] >= 1)
    }
    return dict(sorted(shares.items(), key=lambda item: item[0] == vectors.FRAGMENT))


def _find_aimed_port(incident: Incident, vector: int) -> int | None:
    total = incident.counts["vectors"][vector,]
    ports = incident.counts["ports"].items()
    return next((port for (of, port), count in ports if of == vector and count >= 0.95 * total), None)


def _find_prefix(incident: Incident) -> str:
    """Find the narrowest prefix, from /24 or /64 up, that received nearly all of the attack."""
    networks = incident.counts["networks"]
    for bits in range(17):
        wider: Counter[int] = Counter()
        for (network,), count in networks.items():
            wider[network >> bits << bits] += count
        network, count = list_largest(wider, 1)[0]
        if count >= 0.9 * wider.total():
            break
    if network >> 24 == 0xFFFF:
        return str(ipaddress.IPv4Network(((network & 0xFFFFFF) << 8, 24 - bits)))
    return str(ipaddress.IPv6Network((network << 64, 64 - bits)))


def _make_chart(incident: Incident) -> list[list[int]]:
    """List seconds from the start, each with the highest rate until the next. Those without a flood are left out."""
    rates = _compute_burst_rates(incident)
    if rates:
        return [[0, round(rates[0])]]
    first = min(incident.per_second)
    step = (max(incident.per_second) - first) // _CHART_POINTS + 1
    points: dict[int, int] = {}
    for second, (packets, _) in sorted(incident.per_second.items()):
        offset = (second - first) // step * step
        points[offset] = max(points.get(offset, 0), round(packets))
    return [[offset, packets] for offset, packets in points.items()]
