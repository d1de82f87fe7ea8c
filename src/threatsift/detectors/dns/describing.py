"""Tunnels and bursts as the fields of findings."""

from collections.abc import Mapping
from typing import Any

from threatsift._util.phrases import defang_host, format_count, format_duration, join_words
from threatsift.detectors.dns.lookups import SAMPLE
from threatsift.records.findings import utc_time
from threatsift.records.observables import of_address, of_host
from threatsift.traffic.addresses import make_address

Row = Mapping[str, Any]
_TYPES = {1: "A", 2: "NS", 5: "CNAME", 10: "NULL", 15: "MX", 16: "TXT", 25: "KEY", 28: "AAAA", 33: "SRV", 65: "HTTPS"}


def describe_tunnel(row: Row) -> dict[str, Any]:
    """Return the fields of the finding on one host's tunnel through one domain."""
    site, distinct, size = row["site"], round(row["distinct"]), round(row["size"])
    types = [_TYPES.get(number, f"type {number}") for number in row["types"]]
    seconds, others = (row["last_us"] - row["first_us"]) / 1e6, row["hosts"] - 1
    what = "answer" if row["way"] == "answers" else "name"
    carried = format_count(distinct, f"distinct {what}")
    if distinct >= SAMPLE:
        carried = f"about {carried}"
    reasons = [
        "asks for the same hex id again and again and is told 0.0.0.0, as an idle DNS beacon is"
        if row["way"] == "polls"
        else f"{carried}, each with some {size} characters of encoded data",
        f"{format_count(row['lookups'], 'lookup')} of {join_words(types)} records in {format_duration(seconds)}",
        f"{format_count(others, 'other host')} used the domain in the same way"
        if others
        else "no other host uses the domain in this way",
    ]
    details = {
        "carried_in": row["way"],
        "distinct": distinct,
        "characters": distinct * size,
        "record_types": types,
        "mean_gap_s": round(seconds / max(row["lookups"] - 1, 1), 3),
        "examples": [f"{text}.{site}" if "." in site else text for text in row["examples"]],
    }
    title = f"DNS {'beacon to' if row['way'] == 'polls' else 'tunnel through'} {defang_host(site)}"
    return {**make_fields(row, reasons, details, [site]), "kind": "tunnel", "title": title, "peer": site}


def describe_burst(row: Row) -> dict[str, Any]:
    """Return the fields of the finding on one host's burst of made-up domains."""
    domains, answered = format_count(row["domains"], "rare domain"), row["answered"]
    reasons = [
        f"looked up {domains} in {format_duration((row['last_us'] - row['first_us']) / 1e6)}, "
        f"such as {join_words([defang_host(each) for each in row['examples'][:2]])}",
        f"{row['failures']:,} of them do not exist, and {row['odd']:,} are spelled like generated names",
    ]
    if answered:
        reasons.append(
            f"{join_words([defang_host(each) for each in answered[:3]])} did resolve, and may be the controller"
        )
    details = {name: row[name] for name in ("domains", "failures", "examples", "answered")}
    what = "generated domains" if 2 * row["odd"] >= row["domains"] else "domains that do not exist"
    title = f"Looks up {row['domains']:,} {what}"
    return {
        **make_fields(row, reasons, details, answered or row["examples"][:3]),
        "kind": "generated names",
        "title": title,
    }


def make_fields(row: Row, reasons: list[str], details: dict[str, Any], domains: list[str]) -> dict[str, Any]:
    """Return the fields that every finding on a host's lookups has."""
    host = str(make_address(row["src_high"], row["src_low"]))
    if row["is_resolver"]:
        reasons.append("this host is a resolver, so the lookups may be those of a client that the input does not show")
    return {
        "subject": host,
        "source": row["source"],
        "host": host,
        "observables": (
            of_address(host, "host"),
            *(each for name in domains for each in of_host(name, "peer")),
        ),
        "start": utc_time(row["first_us"]),
        "end": utc_time(row["last_us"]),
        "reasons": tuple(reasons),
        "details": {**details, "lookups": row["lookups"], "uid": next(iter(row["uids"]), None), "uids": row["uids"]},
    }
