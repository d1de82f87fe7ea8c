"""Counting HTTP requests and DNS lookups."""

import polars as pl

from threatsift.detectors.ddos.application.counts import (
    LOOKUPS,
    READS,
    SLOT_US,
    TIMED_OUT,
    WRITES,
    make_counts,
    pick_bit,
)

col = pl.col
_PARTIAL_CONTENT, _REQUEST_TIMEOUT = 206, 408
# SERVFAIL, NXDOMAIN and REFUSED.
_FAILURES = (2, 3, 5)
# Shorter labels are few enough to be real names, and longer ones carry a tunnel's data.
_RANDOM_LABEL = (5, 32)
_LONGEST_NAME = 100
# A server logs a slow request when it gives up on it, which by default takes at least this long.
_TIMEOUT_SLOTS = 2


def count_requests(events: pl.DataFrame) -> list[pl.DataFrame]:
    """Count requests by their site, and the slow ones that a server's own log shows to have timed out."""
    site = pl.when(col("host") != "").then(col("host").str.head(_LONGEST_NAME))
    # A download in pieces asks for one address again and again.
    is_piece = (col("status") == _PARTIAL_CONTENT) | col("header_names").str.contains("(?i)(^|,)range(,|$)")
    is_late = col("status").eq_missing(_REQUEST_TIMEOUT)
    requests = events.lazy().drop_nulls(["method", "uri"]).filter(~is_piece.fill_null(False), ~is_late)
    path = col("uri").str.split_exact("?", 0).struct[0]
    # A server's log does not name its address. A client of its own network is a proxy, which has its visitors' agents.
    is_own_log = col("dst_low").is_null()
    is_proxy = is_own_log & col("src_is_local")
    found = [
        make_counts(
            requests,
            kind=pl.when(col("method").is_in(["GET", "HEAD"])).then(READS).otherwise(WRITES),
            name=site,
            example=(col("method") + " " + col("uri")).str.head(_LONGEST_NAME),
            variety=pick_bit(col("uri").hash()),
            path_variety=pick_bit(path.hash()),
            agent_variety=pl.when(~is_proxy).then(pick_bit(col("user_agent").hash())).otherwise(0),
            is_outward=col("src_is_local") & ~col("dst_is_local") & ~is_own_log,
        )
    ]
    late = events.filter(is_late, is_own_log)
    if late.height:
        last = col("time_us") // SLOT_US
        slots = late.lazy().with_columns(open_in=pl.int_ranges(last - _TIMEOUT_SLOTS, last + 1)).explode("open_in")
        found.append(make_counts(slots, kind=TIMED_OUT, name=site, slot=col("open_in"), is_outward=False))
    return found


def count_lookups(events: pl.DataFrame) -> list[pl.DataFrame]:
    """Count lookups by the name without its first label, which spreads those to a blocklist over many targets."""
    parts = col("query").str.to_lowercase().str.splitn(".", 2).struct.rename_fields(["label", "parent"])
    rows = events.lazy().with_columns(parts.alias("parts")).unnest("parts")
    rows = rows.filter(
        col("label").str.len_bytes().is_between(*_RANDOM_LABEL), col("parent").str.contains(".", literal=True)
    )
    lookups = make_counts(
        rows,
        kind=LOOKUPS,
        name=col("parent"),
        example=col("query"),
        count=col("is_query").fill_null(True),
        answered=col("response_code").is_not_null(),
        failed=col("response_code").is_in(_FAILURES).fill_null(False),
        variety=pick_bit(col("label").hash()),
        # The target is the domain, also where the lookups pass through a resolver of ours.
        is_outward=col("src_is_local"),
    )
    return [lookups]
