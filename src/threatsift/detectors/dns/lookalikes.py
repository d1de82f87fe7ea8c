"""Lookups of names that pass for one of the user's own domains."""

from collections.abc import Iterator, Sequence
from typing import Any

import polars as pl

from threatsift._util.phrases import defang_host, format_count
from threatsift.detectors.dns.describing import make_fields
from threatsift.detectors.dns.lookups import (
    HOST,
    LOCAL_PORTS,
    PAIR,
    REPUTATION_SERVICES,
    drop_forwarded,
    extract_resolvers,
)
from threatsift.names.likeness import decode_punycode
from threatsift.names.lookalikes import add_own_domains
from threatsift.names.urls.parts import describe_sites
from threatsift.tables.table import Table, Totals
from threatsift.tables.table_set import TableSet
from threatsift.tables.windows import Window
from threatsift.traffic.events import NO_SUCH_NAME

col = pl.col
# A name that nobody has registered can do no harm yet, and is most often a typing error.
_SCORE, _SCORE_IF_MISSING = 0.9, 0.6
_LONGEST_NAME = 253

TABLES: dict[str, Table] = {
    "look-alikes": Totals(
        what="dns's look-alikes",
        keys=(*PAIR, "imitated"),
        columns={"lookups": "sum", "failed": "sum", "resolved": "sum", "name": "min", "uid": "min"},
    ),
    "look-alikes' resolvers": Totals(what="dns's resolvers", keys=HOST, matters=False),
}


def record_lookalikes(evidence: TableSet, events: pl.DataFrame, own_domains: Sequence[str]) -> None:
    """Add the lookups of look-alikes in a batch of DNS events."""
    if not own_domains:
        return
    name = col("query").str.tail(_LONGEST_NAME).str.to_lowercase().str.strip_chars_end(".")
    events = events.filter(~col("dst_port").is_in(LOCAL_PORTS).fill_null(False), name != "").with_columns(name=name)
    if events.is_empty():
        return
    hosts = add_own_domains(describe_sites(events["name"]), own_domains).drop_nulls("imitated_own")
    hosts = hosts.filter(~col("site").is_in(REPUTATION_SERVICES)).select("name", "site", imitated="imitated_own")
    has_failed = (col("response_code") == NO_SUCH_NAME).fill_null(False)
    # A system appends its search domain to the real name, and a mail filter the domain of a blocklist.
    is_appended = ("." + col("name")).str.contains("." + col("imitated") + ".", literal=True) & has_failed
    lookups = events.join(hosts, "name").filter(~is_appended)
    if lookups.is_empty():
        return
    counts = {"lookups": col("is_query"), "failed": has_failed, "resolved": col("response_code") == 0}
    lookups = lookups.with_columns(**{name: each.fill_null(False).cast(pl.Int64) for name, each in counts.items()})
    evidence.add("look-alikes", lookups)
    evidence.add("look-alikes' resolvers", extract_resolvers(lookups))


def find_lookalikes(window: Window) -> Iterator[tuple[float, dict[str, Any]]]:
    """Yield the score and the fields of a finding for each host and look-alike domain."""
    if window["look-alikes"].is_empty():
        return
    rows = drop_forwarded(window["look-alikes"], window["look-alikes' resolvers"])
    rows = rows.with_columns(hosts=pl.len().over("site"), uids=pl.concat_list("uid").list.drop_nulls())
    for row in rows.iter_rows(named=True):
        site, imitated, others = row["site"], row["imitated"], row["hosts"] - 1
        is_missing = row["failed"] > 0 and not row["resolved"]
        reasons = [
            f"looked up {defang_host(row['name'])}, which passes for your own {defang_host(imitated)}",
            f"a browser may show it as {defang_host(decode_punycode(site))}" if "xn--" in site else "",
            "the name does not exist" if is_missing else "the name exists" if row["resolved"] else "",
            f"{format_count(others, 'other host')} looked it up too" if others else "no other host looked it up",
        ]
        details = {"imitates": imitated, "examples": [row["name"]], "failures": row["failed"]}
        fields = make_fields(row, list(filter(None, reasons)), details, [site])
        title = f"Looks up {defang_host(site)}, a look-alike of {defang_host(imitated)}"
        yield (
            _SCORE_IF_MISSING if is_missing else _SCORE,
            {**fields, "kind": "look-alike", "title": title, "peer": site},
        )
