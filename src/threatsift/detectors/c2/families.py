"""Whether a channel checks in as a known family's did. That is a resemblance and no identification."""

from collections.abc import Mapping, Sequence
from typing import Any

PROFILE = ("port", "protocol", "interval_s", "size")


def find_resemblance(channel: Mapping[str, Any], profiles: Sequence[Mapping[str, Any]]) -> str | None:
    # A channel that only ssl.log or http.log shows has no sizes.
    for profile in profiles if channel["check_ins"] >= 0.5 and channel["size"] is not None else ():
        if (
            (channel["port"], channel["protocol"]) == (profile["port"], profile["protocol"])
            # Narrow, so that a timer set to the same round number does not match a sleep plus latency.
            and abs(channel["interval_s"] / profile["interval_s"] - 1) <= 0.02
            and channel["jitter_s"] <= 0.05 * profile["interval_s"]
            and abs(channel["size"] / profile["size"] - 1) <= 0.3
        ):
            return str(profile["family"])
    return None
