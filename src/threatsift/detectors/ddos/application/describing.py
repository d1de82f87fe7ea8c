"""An application flood as the fields of a finding."""

from typing import Any

import polars as pl

from threatsift._util.phrases import counted, duration, peer_name, quoted
from threatsift.detectors.ddos.application import counts as counts
from threatsift.detectors.ddos.application import rules
from threatsift.detectors.ddos.application.counts import SLOT_S, SOURCE
from threatsift.records.findings import UNNAMED_SERVER, utc_time
from threatsift.records.observables import of_address, of_host
from threatsift.traffic.addresses import address

col = pl.col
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
    by_slot = rows.group_by(*SOURCE, "slot").agg(col("count").sum()).filter(col("count") > 0)
    sources = by_slot.group_by(SOURCE).agg(col("count").max() if is_slow else col("count").sum())
    sources = sources.sort("count", *SOURCE, descending=[True, False, False])
    listed = {str(address(high, low)): count for high, low, count in sources.head(_MOST_LISTED).iter_rows()}
    peak = by_slot.group_by("slot").agg(col("count").sum()).select(col("count").max()).item()
    first_us, last_us, total, port = rows.select(
        col("first_us").min(), col("last_us").max(), col("count").sum(), col("dst_port").min()
    ).row(0)
    busiest = rows.sort("count", "kind", "example", descending=True).row(0, named=True)
    subject = busiest["name"] or UNNAMED_SERVER
    if busiest["target_low"] is not None:
        subject = str(address(busiest["target_high"], busiest["target_low"]))
    lasted = duration((last_us - first_us) / 1e6)
    if is_slow:
        counts = {"peak_connections": peak}
        reasons = [f"{peak:,} slow connections open at once, in an attack of {lasted}"]
    else:
        counts = {f"{unit}s": total, f"peak_{unit}s_per_s": round(peak / SLOT_S)}
        reasons = [f"{counted(total, unit)} in {lasted}", f"{peak / SLOT_S:,.0f} a second in the busiest {SLOT_S} s"]
    reasons.append(_SIGNS.get(busiest["kind"]) or _describe_sign(rows, busiest))
    others = f" and {sources.height - 3:,} more" if sources.height > 3 else ""
    reasons.append(f"from {', '.join(list(listed)[:3])}{others}")
    senders = listed if len(listed) == sources.height else ()
    victims = () if subject == UNNAMED_SERVER else of_host(subject, "victim")
    return {
        "subject": subject,
        "kind": "flood",
        "host": subject if busiest["target_low"] is not None else None,
        "ports": (port,) if port else (),
        "title": f"{title} from {counted(sources.height, 'source')}",
        "start": utc_time(first_us),
        "end": utc_time(last_us),
        "reasons": tuple(reasons),
        "observables": (*victims, *(of_address(sender, "sender") for sender in senders)),
        "details": {
            "vectors": [flood.vector],
            "sources": sources.height,
            **counts,
            "port": port,
            "top_sources": [{"address": source, f"{unit}s": count} for source, count in listed.items()],
        },
    }


def _describe_sign(rows: pl.DataFrame, busiest: dict[str, Any]) -> str:
    example = quoted(busiest["example"] or "")
    if busiest["kind"] == counts.LOOKUPS:
        failed, answered = rows.select(col("failed", "answered").sum()).row(0)
        errors = f"{failed / answered:.0%} of the answers were errors"
        return f"names that keep changing, such as {peer_name(example)}; {errors}"
    if busiest["path_variety"].bit_count() > 4:
        return f"over ten times the site's earlier rate, with requests such as {example}"
    return f"the same few pages again and again, such as {example}"
