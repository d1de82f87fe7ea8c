"""Contacts with indicators, added up into one finding for each host and indicator."""

from collections.abc import Sequence

import polars as pl

from threatsift._util.phrases import format_size
from threatsift.detectors.intel.contacts import CONTACTS, HOST, Row
from threatsift.detectors.intel.describing import describe_indicator, list_indicator_observables
from threatsift.detectors.interface import Described
from threatsift.records.findings import UNNAMED_SERVER, utc_time
from threatsift.records.observables import Observable, of_address, of_host, of_port, of_url
from threatsift.tables.factorize import Combination
from threatsift.tables.table import Totals
from threatsift.traffic.addresses import make_address
from threatsift.traffic.packets.schema import TCP, UDP

col = pl.col
_PEER = ("peer_high", "peer_low")
_LOOKUPS = ("looked up", "resolved", "relayed")
_PROTOCOLS = {TCP: "tcp", UDP: "udp"}
SCORE = col("how").replace_strict({name: each.score for name, each in CONTACTS.items()}, return_dtype=pl.Float64)
_COLUMNS: dict[str, Combination] = {
    "kind": "min", "label": "min", "seen": "min", "uid": "min", "service": "min", "peer_is_local": "max",
    "sent": "sum", "received": "sum", "score": "max",
}  # fmt: skip


# A full table lets the weakest go first, so that scanners cannot push out an infection.
TABLE = Totals(
    what="the contacts with indicators",
    keys=(*HOST, "indicator", "list", "how", *_PEER),
    columns=_COLUMNS,
    group=(*HOST, "indicator"),
    worth=1000 * col("score"),
    matters=col("score") >= 0.5,
)


def excuse_resolvers(rows: pl.DataFrame) -> pl.DataFrame:
    """Lower the score of a resolver that only repeats the lookups of a client which is seen itself."""
    lookups = rows.filter(col("how").is_in(_LOOKUPS), col("host_low") != col("peer_low"))
    resolvers = lookups.select("indicator", host_high="peer_high", host_low="peer_low", relays=True).unique()
    how = pl.when(col("relays"), col("how").is_in(_LOOKUPS)).then(pl.lit("relayed")).otherwise("how")
    rows = rows.join(resolvers, [*HOST, "indicator"], "left").with_columns(how=how).drop("relays")
    return rows.with_columns(score=SCORE)


def describe_contacts(rows: Sequence[Row]) -> Described:
    """Describe one host's contacts with one indicator, of which the strongest comes first."""
    best, fields = rows[0], describe_indicator(rows)
    is_named = best["host_high"] or best["host_low"]
    host = str(make_address(best["host_high"], best["host_low"])) if is_named else UNNAMED_SERVER
    sent, received = (sum(row[way] for row in rows if row["list"] == best["list"]) for way in ("sent", "received"))
    if sent:
        fields["reasons"] += (f"the host sent {format_size(sent)} and received {format_size(received)}",)
    elif received:  # a proxy logs only this
        fields["reasons"] += (f"the host received {format_size(received)}",)
    seen = [each for text in fields["details"]["seen"] for each in _parse_seen(text) if each.kind == "domain"]
    names = tuple(dict.fromkeys(each.value for each in seen))
    ends = _list_other_end(best)
    # Only the indicator, and not a name that the client chose, may match an allow-list.
    own = [of_address(host, "host")] if is_named else []
    observables = (*own, *list_indicator_observables(best["kind"], best["indicator"]), *ends)
    port = next((best["service"] // 256 for each in ends if each.kind == "port"), None)
    fields["details"] |= {"port": port, "bytes_sent": sent, "bytes_received": received, "uid": best["uid"]}
    return (
        (host, best["indicator"]),
        best["score"],
        fields
        | {
            "subject": host,
            "host": host if is_named else None,
            "ports": (port,) if port else (),
            "peer_names": names,
            "source": best["source"],
            "start": utc_time(min(row["first_us"] for row in rows)),
            "end": utc_time(max(row["last_us"] for row in rows)),
            "observables": tuple(dict.fromkeys(observables)),
        },
    )


def _parse_seen(text: str) -> tuple[Observable, ...]:
    if " " in text:  # a request line
        return ()
    return of_url(text, "peer") if "/" in text else of_host(text, "peer")


def _list_other_end(row: Row) -> list[Observable]:
    """List the other end, unless it is only a resolver or a proxy of ours."""
    if (
        row["how"] in _LOOKUPS
        or not (row["peer_low"] or row["peer_high"])
        or (row["peer_is_local"] and row["kind"] != "address")
    ):
        return []
    ends = [of_address(str(make_address(row["peer_high"], row["peer_low"])), "peer")]
    port, protocol = divmod(row["service"] or 0, 256)
    return [*ends, of_port(port, _PROTOCOLS[protocol], "peer")] if port and protocol in _PROTOCOLS else ends
