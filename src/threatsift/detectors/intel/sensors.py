"""Suricata's alerts and Zeek's notices, tallied into supporting evidence for each inside host and signature."""

from collections.abc import Sequence
from typing import Any

import polars as pl

from threatsift._util.phrases import counted, quoted
from threatsift.detectors.intel.tally import HOST, Row, Tally
from threatsift.detectors.interface import Detector
from threatsift.records.findings import SUPPORTING, Finding, utc_time
from threatsift.records.observables import of_address
from threatsift.tables.grouping import Combination
from threatsift.traffic.addresses import address, is_inside

col = pl.col
# By Suricata's severity. Zeek gives its notices none.
_SCORES, _SCORE_WITHOUT_SEVERITY, _LEAST_SCORE = {1: 0.45, 2: 0.3, 3: 0.15}, 0.3, 0.1
_COLUMNS: dict[str, Combination] = dict.fromkeys(("signature_id", "category", "severity", "message", "uid"), "min")
_LONGEST_TEXT, _MOST_PEERS = 200, 10


class SensorAlerts(Tally):
    def __init__(self, detector: Detector[Any]) -> None:
        what = "of the least severe alerts of other sensors were let go because their table was full"
        group = (*HOST, "sensor", "signature")
        super().__init__(detector, group, ("peer_high", "peer_low", "is_inbound"), _COLUMNS, what)

    def count(self, events: pl.DataFrame) -> None:
        """The host is the client, unless only the server is ours."""
        inside = self.detector.context.settings.inside
        events = events.with_columns(src_is_local=False, dst_is_local=False)
        is_inbound = (is_inside("dst", inside) & ~is_inside("src", inside).fill_null(False)).fill_null(False)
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
        super().count(events.drop_nulls("host_low"))

    def finding(self, rows: Sequence[Row]) -> Finding:
        best, count = rows[0], sum(row["count"] for row in rows)
        host, sensor = str(address(best["host_high"], best["host_low"])), best["sensor"]
        ends = dict.fromkeys((row["peer_high"], row["peer_low"]) for row in rows if row["peer_low"] is not None)
        peers = [str(address(*end)) for end in list(ends)[:_MOST_PEERS]]
        is_inbound = all(row["is_inbound"] for row in rows)
        others = f" and {len(ends) - 1:,} more" * (len(ends) > 1)
        traffic = f" on traffic {'from' if best['is_inbound'] else 'to'} {peers[0]}{others}" if peers else ""
        reasons = [f"{sensor} reported it {counted(count, 'time')}{traffic}"]
        if best["severity"] is not None:
            category = f", in the category {quoted(best['category'])}" if best["category"] else ""
            reasons.append(f"its severity is {best['severity']}, where 1 is the gravest{category}")
        if best["message"]:
            reasons.append(f"it says {quoted(best['message'], _LONGEST_TEXT)}")
        details = {name: best[name] for name in ("sensor", "signature", "signature_id", "category", "severity", "uid")}
        return self.detector.finding(
            (host, sensor, best["signature"]),
            # What outsiders try on a host says less about it than what it does itself.
            best["score"] / (2 if is_inbound else 1),
            alert=False,
            subject=host,
            kind="sensor",
            host=host,
            peer=peers[0] if len(peers) == 1 else None,
            verdict=SUPPORTING,
            title=f"{sensor}: {best['signature']}",
            start=utc_time(min(row["first_us"] for row in rows)),
            end=utc_time(max(row["last_us"] for row in rows)),
            reasons=tuple(reasons),
            details=details | {"count": count, "peers": peers, "inbound": is_inbound},
            observables=(of_address(host, "host"), *(of_address(peer, "peer") for peer in peers if len(peers) == 1)),
        )
