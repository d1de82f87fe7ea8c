"""What the formats say of a fix: its release, and whether the branch has it."""

from collections.abc import Mapping
from typing import Any

from threatsift.records.backports import APPLIES, CONFLICTS, NOT_AFFECTED, PRESENT

_STATUSES = {
    APPLIES: "missing from {}, applies",
    CONFLICTS: "missing from {}, conflicts",
    PRESENT: "present in {}",
    NOT_AFFECTED: "{} is not affected",
}


def describe_backport(details: Mapping[str, Any]) -> str:
    """Say whether the branch of `--against` has the fix, or nothing without that option."""
    status = details.get("backport")
    if status:
        return f"{_STATUSES[status].format(details['against'])}: {details['backport_reason']}"
    return f"not known whether {details['against']} has it" if "against" in details else ""


def describe_release(details: Mapping[str, Any]) -> str:
    """Say which release first had the fix, or nothing if that is not known."""
    tag = details.get("first_release")
    return f"first released in {tag}" if tag else ""
