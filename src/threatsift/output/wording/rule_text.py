"""What a flood's rule would drop, in words."""

from collections.abc import Mapping
from typing import Any


def describe_rule_effect(details: Mapping[str, Any]) -> str | None:
    """Say how much of the attack and of the usual traffic a flood's rule drops, or None if it has no rule."""
    if details.get("rule_attack_share") is None:
        return None
    attack = f"drops {_format_share(details['rule_attack_share'])} of the attack"
    if details["rule_usual_share"] is None:
        return f"{attack}; no usual traffic was seen"
    effect = f"{attack} and {_format_share(details['rule_usual_share'])} of the usual packets"
    connections = details["rule_usual_connections_share"]
    return f"{effect}, and blocks {_format_share(connections)} of the usual new connections" if connections else effect


def _format_share(share: float) -> str:
    return f"{share:.0%}" if share in (0, 1) or 0.01 <= share <= 0.99 else f"{share:.2%}"
