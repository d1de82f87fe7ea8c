"""What the formats say of a fix: its class of flaw, its release, and whether the branch has it."""

from collections.abc import Mapping
from typing import Any

from threatsift.records.backports import APPLIES, CONFLICTS, NOT_AFFECTED, PRESENT

_STATUSES = {
    APPLIES: "missing from {}, applies",
    CONFLICTS: "missing from {}, conflicts",
    PRESENT: "present in {}",
    NOT_AFFECTED: "{} is not affected",
}


def backport_line(details: Mapping[str, Any]) -> str:
    if status := details.get("backport"):
        return f"{_STATUSES[status].format(details['against'])}: {details['backport_reason']}"
    return f"not known whether {details['against']} has it" if "against" in details else ""


def facts_line(details: Mapping[str, Any]) -> str:
    wordings = {"cwe": "likely {}", "first_release": "first released in {}"}
    return "; ".join(wording.format(details[name]) for name, wording in wordings.items() if details.get(name))
