"""An application flood as the fields of a finding."""

from collections import Counter, defaultdict
from typing import Any

import polars as pl

from threatsift._util.phrases import defang_host_in, format_count, format_duration, quote
from threatsift.detectors.ddos.application import counts, rules
from threatsift.detectors.ddos.application.counts import SLOT_S, SOURCE
from threatsift.records.findings import UNNAMED_SERVER, utc_time
from threatsift.records.observables import of_address, of_host
from threatsift.traffic.addresses import make_address

# The title, and what is counted.
_WORDS = {
    rules.REQUEST_FLOOD: ("HTTP request flood", "request"),
    rules.CONNECTION_FLOOD: ("Flood of web connections", "connection"),
    rules.SLOW_REQUESTS: ("Slow HTTP attack (Slowloris or slow POST)", "connection"),
    rules.RANDOM_SUBDOMAINS: ("Random-subdomain DNS flood", "lookup"),
}
_SIGNS = {
    counts.CONNECTIONS: "each source got answers of the same few sizes",
    counts.UNANSWERED: "the clients sent their requests a few bytes at a time, and never finished them",
    counts.TRICKLED: "the clients kept sending a few bytes, to which the server had no answer",
    counts.HELD: "the connections carried many packets and almost no data",
    counts.TIMED_OUT: "the server gave up waiting for the requests, with status 408",
}
_MOST_LISTED = 100


def describe(flood: rules.Flood) -> dict[str, Any]:
    """Return the fields of the flood's finding."""
    rows, (title, unit) = flood.rows, _WORDS[flood.vector]
    is_slow = flood.vector == rules.SLOW_REQUESTS
    senders, peak = _count_senders(rows, is_slow)
    ranked = sorted(senders.items(), key=lambda item: (-item[1], item[0]))
    listed = {str(make_address(*sender)): count for sender, count in ranked[:_MOST_LISTED]}
    first_us, last_us = int(rows["first_us"].to_numpy().min()), int(rows["last_us"].to_numpy().max())
    total, port = int(rows["count"].sum()), min(rows["dst_port"].drop_nulls().unique(), default=None)
    most = rows["count"].to_numpy()
    tied = (rows.row(int(place), named=True) for place in (most == most.max()).nonzero()[0][:_MOST_LISTED])
    busiest = max(tied, key=lambda row: (row["kind"], row["example"] or ""))
    subject = busiest["name"] or UNNAMED_SERVER
    if busiest["target_low"] is not None:
        subject = str(make_address(busiest["target_high"], busiest["target_low"]))
    lasted = format_duration((last_us - first_us) / 1e6)
    if is_slow:
        figures = {"peak_connections": peak}
        reasons = [f"{peak:,} slow connections open at once, in an attack of {lasted}"]
    else:
        figures = {f"{unit}s": total, f"peak_{unit}s_per_s": round(peak / SLOT_S)}
        reasons = [
            f"{format_count(total, unit)} in {lasted}",
            f"{peak / SLOT_S:,.0f} a second in the busiest {SLOT_S} s",
        ]
    reasons.append(_SIGNS.get(busiest["kind"]) or _describe_sign(rows, busiest))
    others = f" and {len(senders) - 3:,} more" if len(senders) > 3 else ""
    reasons.append(f"from {', '.join(list(listed)[:3])}{others}")
    named = listed if len(listed) == len(senders) else ()
    victims = () if subject == UNNAMED_SERVER else of_host(subject, "victim")
    return {
        "subject": subject,
        "source": int(rows["source"][int(rows["first_us"].to_numpy().argmin())]),
        "kind": "flood",
        "host": subject if busiest["target_low"] is not None else None,
        "ports": (port,) if port else (),
        "title": f"{title} from {format_count(len(senders), 'source')}",
        "start": utc_time(first_us),
        "end": utc_time(last_us),
        "reasons": tuple(reasons),
        "observables": (*victims, *(of_address(sender, "sender") for sender in named)),
        "details": {
            "vectors": [flood.vector],
            "sources": len(senders),
            **figures,
            "port": port,
            "top_sources": [{"address": source, f"{unit}s": count} for source, count in listed.items()],
        },
    }


def _count_senders(rows: pl.DataFrame, is_slow: bool) -> tuple[dict[tuple[int, int], int], int]:
    """Return each sender's total, or for slow connections its most at once, and the total of the busiest slot."""
    by_slot: Counter[int] = Counter()
    by_sender: dict[tuple[int, int], Counter[int]] = defaultdict(Counter)
    for high, low, slot, count in zip(*(rows[name].to_list() for name in (*SOURCE, "slot", "count")), strict=True):
        if count:
            by_slot[slot] += count
            by_sender[high, low][slot] += count
    totals = {sender: max(slots.values()) if is_slow else slots.total() for sender, slots in by_sender.items()}
    return totals, max(by_slot.values())


def _describe_sign(rows: pl.DataFrame, busiest: dict[str, Any]) -> str:
    example = quote(busiest["example"] or "")
    if busiest["kind"] == counts.LOOKUPS:
        failed, answered = int(rows["failed"].sum()), int(rows["answered"].sum())
        errors = f"{failed / answered:.0%} of the answers were errors"
        return f"names that keep changing, such as {defang_host_in(example)}; {errors}"
    if busiest["agent_variety"].bit_count() >= 4 and busiest["variety"].bit_count() >= 12:
        return f"queries and user agents that keep changing, in requests such as {example}"
    if busiest["path_variety"].bit_count() > 4:
        return f"over ten times the site's earlier rate, with requests such as {example}"
    return f"the same few pages again and again, such as {example}"
