"""Floods that our own hosts send to an outsider. The cases belong to the senders, which are the ones to examine."""

from dataclasses import replace

from threatsift.records.findings import Finding, make_finding_id
from threatsift.records.observables import of_address, of_host

# A bot that forges the addresses of its neighbours sends little under each of them.
_LEAST_COUNT, _LEAST_SHARE_OF_BUSIEST = 20, 0.05


def assign_to_senders(flood: Finding, senders: dict[str, int] | None = None) -> list[Finding]:
    """Give the flood to its busiest sender, and a short finding to each of the others.

    `senders` has the count of each, the busiest first. Without it they are those of `details.top_sources`.
    """
    senders = senders or dict(each.values() for each in flood.details["top_sources"])
    least = max(_LEAST_COUNT, _LEAST_SHARE_OF_BUSIEST * max(senders.values()))
    hosts = [host for host, count in senders.items() if count >= least]
    if not hosts:
        return [replace(flood, reasons=(*flood.reasons, "sent from inside, perhaps under forged addresses"))]
    outward = replace(flood, kind="flooding", peer=flood.subject)
    main = replace(outward, host=hosts[0], reasons=(*flood.reasons, f"sent from inside, above all by {hosts[0]}"))
    return [main, *(_describe_other_sender(outward, host, senders[host]) for host in hosts[1:])]


def _describe_other_sender(flood: Finding, host: str, count: int) -> Finding:
    own_id = make_finding_id(flood.detector, flood.id, host)
    return replace(
        flood,
        id=own_id,
        key=own_id,
        subject=host,
        host=host,
        title="Takes part in a flood",
        reasons=(f"{flood.title}, to which it adds {count:,} packets or requests",),
        details={"vectors": flood.details["vectors"], "flood": flood.id},
        observables=(of_address(host, "sender"), *of_host(flood.subject, "victim")),
    )
