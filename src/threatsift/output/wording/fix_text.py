"""What the formats say of a fix: its release, and whether the branch has it."""

from collections.abc import Mapping
from typing import Any

from threatsift.records.commits.backports import APPLIES, CONFLICTS, NOT_AFFECTED, PRESENT, UNKNOWN

_STATUSES = {
    APPLIES: "missing from {}, applies",
    CONFLICTS: "missing from {}, conflicts",
    UNKNOWN: "may be missing from {}",
    PRESENT: "present in {}",
    NOT_AFFECTED: "{} is not affected",
}


def describe_backport(details: Mapping[str, Any]) -> str:
    """Say whether the branch of `--against` has the fix, or nothing without that option."""
    status = details.get("backport")
    if status:
        parts = [f"{_STATUSES[status].format(details['against'])}: {details['backport_reason']}"]
        if details.get("depends_on"):
            parts.append(f"it builds on {_shorten(details['depends_on'])}")
        if len(details.get("pick", ())) > 1 or (details.get("pick") and status == PRESENT):
            parts.append(f"pick {_shorten(details['pick'])}")
        return "; ".join(parts)
    return f"not known whether {details['against']} has it" if "against" in details else ""


def _shorten(ids: list[str]) -> str:
    return " ".join(id[:12] for id in ids)


def describe_release(details: Mapping[str, Any]) -> str:
    """Say which release first had the fix, or nothing if that is not known."""
    tag = details.get("first_release")
    return f"first released in {tag}" if tag else ""
