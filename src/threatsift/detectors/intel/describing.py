"""What the findings on hosts and on pages say alike about an indicator."""

from collections.abc import Mapping, Sequence
from typing import Any

from threatsift._util.phrases import defang_host_in, format_count, quote
from threatsift.detectors.intel.contacts import CONTACTS, write_title
from threatsift.records.observables import Observable, of_address, of_host, of_url

_MOST_EXAMPLES = 10


def describe_indicator(rows: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """Return the fields of a finding, from the contacts with one indicator, the strongest first."""
    best, labels = rows[0], dict(sorted({row["list"]: row["label"] or "" for row in rows}.items()))
    kind, indicator, label = best["kind"], best["indicator"], next(filter(None, labels.values()), None)
    reasons = [f"it is listed in {name}" + (f" as {quote(text)}" if text else "") for name, text in labels.items()]
    # Each list that has the indicator counts the same contacts.
    own = [row for row in rows if row["list"] == best["list"]]
    counts = dict.fromkeys((row["how"] for row in own), 0)
    for row in own:
        counts[row["how"]] += row["count"]
    for how, count in counts.items():
        seen = next(row["seen"] for row in own if row["how"] == how)
        example = ""
        if seen and not indicator.startswith(seen):
            example = f" (such as {quote(defang_host_in(seen))})" if count > 1 else f" ({quote(defang_host_in(seen))})"
        reasons.append(f"{format_count(count, CONTACTS[how].unit)}{example}{CONTACTS[how].remark}")
    return {
        "peer": indicator,
        "verdict": "listed",
        "kind": "listed",
        "title": write_title(best["how"], kind, indicator, label),
        "reasons": tuple(reasons),
        "details": {
            "indicator": indicator,
            "kind": kind,
            "lists": list(labels),
            "label": label,
            "contacts": counts,
            "seen": list(dict.fromkeys(row["seen"] for row in own if row["seen"]))[:_MOST_EXAMPLES],
        },
    }


def list_indicator_observables(kind: str, indicator: str) -> tuple[Observable, ...]:
    """Return what an allow-list or a blocklist can match of an indicator."""
    if kind == "url":
        return of_url(indicator, "peer")
    if kind == "address":
        has_port = indicator.startswith("[") or indicator.count(":") == 1
        return of_host(indicator.rpartition(":")[0].strip("[]") if has_port else indicator, "peer")
    if kind == "network":
        return (of_address(indicator, "peer"),)
    if kind == "email":
        return (Observable("email", indicator, "peer"),)
    return of_host(indicator, "peer") if kind == "domain" else (Observable("hash", indicator, "peer"),)
