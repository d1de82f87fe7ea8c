"""The two small tables that answer the usual questions without reading the large ones: `seen` and `loads`.

Each row of `seen` has one of these kinds:

| Kind | Of |
|---|---|
| `host` | an address that was the host of some row |
| `address` | an address that a host turned to |
| `visitor` | an outside address that turned to a host |
| `name` | a name that a host looked up or called a server by |
| `site` | the registered domain of such a name |
| `answer`, `fingerprint` | a DNS answer, a JA3, a JA4 or a file's hash, without its hosts |
"""

from collections.abc import Mapping

import numpy as np
import polars as pl

from threatsift.memory.history.layout import HOST, LAYOUTS, PEER, to_numbers
from threatsift.names.suffixes import split_suffixes
from threatsift.tables.factorize import Combination, Numbering, hash_rows
from threatsift.tables.grouping import combine_rows, keep_latest

col, lit = pl.col, pl.lit
# A peer's hosts are counted up to this many. More would say nothing new about how rare it is.
MOST_HOSTS = 20
_LISTED_TEXTS = (
    ("lookups", "answers", "answer"),
    ("tls", "ja3", "fingerprint"),
    ("tls", "ja4", "fingerprint"),
    ("downloads", "sha256", "fingerprint"),
)
_TIMES: dict[str, Combination] = {"first_us": "min", "last_us": "max"}


def summarise_loads(contacts: pl.DataFrame) -> pl.DataFrame:
    """Add up new contacts, which still have their packets, for each address that is ours or may be."""
    layout = LAYOUTS["loads"]
    turned = {
        **dict(zip(HOST, PEER, strict=True)),
        **{f"{unit}_sent": f"{unit}_received" for unit in ("bytes", "packets")},
        **{f"{unit}_received": f"{unit}_sent" for unit in ("bytes", "packets")},
    }
    as_peers = contacts.select(*PEER, *layout.schema).filter(contacts["peer_is_local"] | ~contacts["host_is_local"])
    as_peers = as_peers.select(col(turned.get(name, name)).alias(name) for name in layout.schema)
    return layout.combine(pl.concat([contacts.select(*layout.schema), as_peers])).filter(col("host_low") != 0)


def summarise_seen(tables: Mapping[str, pl.DataFrame]) -> pl.DataFrame:
    """List the hosts, addresses and names in the new rows of one day."""
    columns = (*HOST, *PEER, "name", "is_inbound", *_TIMES)
    rows = pl.concat([each.select(columns) for each in tables.values()])
    pairs = _combine(rows.drop("name"), (*HOST, *PEER, "is_inbound"))
    addresses = _keep_first_hosts(pairs, (*PEER, "is_inbound")).filter(col("peer_low") != 0)
    named = _combine(rows.drop(*PEER), (*HOST, "name", "is_inbound")).filter(~col("is_inbound")).drop_nulls("name")
    names = _keep_first_hosts(named, ("name",))
    hosts = _combine(pairs.select(*HOST, *_TIMES), HOST).filter(col("host_low") != 0)
    distinct = Numbering(to_numbers(names["name"]))
    sites = names.with_columns(name=split_suffixes(names["name"].gather(distinct.firsts)).site.gather(distinct.numbers))
    kinds = [
        hosts.with_columns(kind=lit("host"), peer_high="host_high", peer_low="host_low"),
        addresses.with_columns(kind=pl.when("is_inbound").then(lit("visitor")).otherwise(lit("address"))),
        names.with_columns(kind=lit("name")),
        sites.with_columns(kind=lit("site")),
    ]
    for table, column, kind in _LISTED_TEXTS:
        if table in tables and tables[table][column].count():
            texts = _combine(tables[table].select(*_TIMES, name=column), ("name",))
            kinds.append(texts.filter(col("name") != "").with_columns(kind=lit(kind)))
    return pl.concat(kinds, how="diagonal").with_columns(col(*PEER, *HOST).fill_null(0)).select(*LAYOUTS["seen"].schema)


def combine_seen(rows: pl.DataFrame) -> pl.DataFrame:
    """Make one day's `seen` of several."""
    value = ("kind", "name", *PEER)
    return _keep_first_hosts(_combine(rows, (*value, *HOST)), value)


def _combine(rows: pl.DataFrame, keys: tuple[str, ...]) -> pl.DataFrame:
    columns: dict[str, Combination] = {**dict.fromkeys(keys, "first"), **_TIMES}
    return combine_rows(rows, hash_rows([to_numbers(rows[name]) for name in keys]), columns)


def _keep_first_hosts(pairs: pl.DataFrame, value: tuple[str, ...]) -> pl.DataFrame:
    """Keep the rows of each value's earliest hosts. All of a value's rows get its latest time."""
    if pairs.is_empty():
        return pairs
    values = Numbering(hash_rows([to_numbers(pairs[name]) for name in value]))
    kept, _ = keep_latest(values.numbers, np.argsort(-pairs["first_us"].to_numpy()), MOST_HOSTS)
    latest_us = values.reduce(np.maximum, pairs["last_us"].to_numpy())
    return pairs[kept].with_columns(last_us=latest_us.take(values.numbers.take(kept)))
