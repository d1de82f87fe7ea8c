"""Whether a channel checks in as a known family's did. That is a resemblance and no identification.

Many families sleep for the same round number of seconds, so timing alone names none. The request must match too.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl

# The method and the path of a request, without the numbers that differ between campaigns: "POST /#/forum.php".
REQUEST_SHAPE = pl.col("request").str.replace_all(r"\d+", "#")


def find_resemblance(channel: Mapping[str, Any], profiles: Sequence[Mapping[str, Any]]) -> str | None:
    """Return the family whose check-ins have this channel's request, port and interval, if there is one."""
    if channel["check_ins"] < 0.5 or not channel["request_shape"]:
        return None
    for profile in profiles:
        is_same_request = (channel["request_shape"], channel["port"]) == (profile.get("request"), profile["port"])
        if is_same_request and abs(channel["interval_s"] / profile["interval_s"] - 1) <= 0.05:
            return str(profile["family"])
    return None
