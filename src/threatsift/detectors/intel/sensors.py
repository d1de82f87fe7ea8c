"""Suricata's alerts and Zeek's notices, added up into supporting evidence for each inside host and signature."""

from collections.abc import Sequence

import polars as pl

from threatsift._util.phrases import format_count, quote
from threatsift.detectors.intel.contacts import HOST, Row
from threatsift.detectors.interface import Described
from threatsift.records.findings import SUPPORTING, utc_time
from threatsift.records.observables import of_address
from threatsift.tables.factorize import Combination
from threatsift.tables.table import Totals
from threatsift.traffic.addresses import make_address

col = pl.col
# By Suricata's severity. Zeek gives its notices none.
_SCORES, _SCORE_WITHOUT_SEVERITY, _LEAST_SCORE = {1: 0.45, 2: 0.3, 3: 0.15}, 0.3, 0.1
_COLUMNS: dict[str, Combination] = dict.fromkeys(("signature_id", "category", "severity", "message", "uid"), "min")
_LONGEST_TEXT, _MOST_PEERS = 200, 10


TABLE = Totals(
    what="the alerts of other sensors",
    keys=(*HOST, "sensor", "signature", "peer_high", "peer_low", "is_inbound"),
    columns={**_COLUMNS, "score": "max"},
    group=(*HOST, "sensor", "signature"),
    worth=1000 * col("score"),
    matters=False,
)


def extract_alerts(events: pl.DataFrame) -> pl.DataFrame:
    """Give each alert its score and its host, which is the client unless only the server is ours."""
    is_inbound = col("dst_is_local") & ~col("src_is_local")
    scores = col("severity").replace_strict(_SCORES, default=_LEAST_SCORE, return_dtype=pl.Float64)
    ends = {
        f"{role}_{half}": pl.when(is_inbound).then(f"{inward}_{half}").otherwise(f"{outward}_{half}")
        for role, inward, outward in (("host", "dst", "src"), ("peer", "src", "dst"))
        for half in ("high", "low")
    }
    events = events.with_columns(
        col("signature").fill_null("unnamed rule").str.head(_LONGEST_TEXT),
        col("message", "category").str.head(_LONGEST_TEXT),
        score=pl.when(col("severity").is_null()).then(_SCORE_WITHOUT_SEVERITY).otherwise(scores),
        is_inbound=is_inbound,
        **ends,
    )
    return events.drop_nulls("host_low")


def describe_alerts(rows: Sequence[Row]) -> Described:
    """Describe one host's alerts of one signature, of which the gravest comes first."""
    best, count = rows[0], sum(row["count"] for row in rows)
    host, sensor = str(make_address(best["host_high"], best["host_low"])), best["sensor"]
    ends = dict.fromkeys((row["peer_high"], row["peer_low"]) for row in rows if row["peer_low"] is not None)
    peers = [str(make_address(*end)) for end in list(ends)[:_MOST_PEERS]]
    is_inbound = all(row["is_inbound"] for row in rows)
    others = f" and {len(ends) - 1:,} more" if len(ends) > 1 else ""
    traffic = f" on traffic {'from' if best['is_inbound'] else 'to'} {peers[0]}{others}" if peers else ""
    reasons = [f"{sensor} reported it {format_count(count, 'time')}{traffic}"]
    if best["severity"] is not None:
        category = f", in the category {quote(best['category'])}" if best["category"] else ""
        reasons.append(f"its severity is {best['severity']}, where 1 is the gravest{category}")
    if best["message"]:
        reasons.append(f"it says {quote(best['message'], _LONGEST_TEXT)}")
    details = {name: best[name] for name in ("sensor", "signature", "signature_id", "category", "severity", "uid")}
    # What outsiders try on a host says less about it than what it does itself.
    score = best["score"] / (2 if is_inbound else 1)
    return (
        (host, sensor, best["signature"]),
        score,
        {
            "alert": False,
            "kind": "sensor",
            "host": host,
            "subject": host,
            "source": best["source"],
            "peer": peers[0] if len(peers) == 1 else None,
            "verdict": SUPPORTING,
            "title": f"{sensor}: {best['signature']}",
            "start": utc_time(min(row["first_us"] for row in rows)),
            "end": utc_time(max(row["last_us"] for row in rows)),
            "reasons": tuple(reasons),
            "details": details | {"count": count, "peers": peers, "inbound": is_inbound},
            "observables": (
                of_address(host, "host"),
                *(of_address(peer, "peer") for peer in peers if len(peers) == 1),
            ),
        },
    )
