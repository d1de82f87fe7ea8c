"""The names of our machines, as DHCP and the logs of endpoints gave them."""

import polars as pl

from threatsift._util.phrases import join_words, quote
from threatsift.errors import UsageError
from threatsift.memory.history.catalog import Catalog
from threatsift.memory.history.layout import HOST
from threatsift.memory.history.parts import scan_parts
from threatsift.records.findings import utc_time
from threatsift.traffic.addresses import format_addresses
from threatsift.traffic.stand_ins import HOST_HIGH

col = pl.col


def read_machines(catalog: Catalog, *conditions: pl.Expr) -> pl.DataFrame:
    """Return a row for each address and `machine` name, with `first_us` and `last_us`, the latest last."""
    rows = scan_parts(catalog, "machines", catalog.find_parts("machines"), *conditions).drop_nulls("machine")
    return rows.group_by(*HOST, "machine").agg(col("first_us").min(), col("last_us").max()).sort("last_us").collect()


def name_stand_ins(catalog: Catalog) -> dict[str, str]:
    """Return the names of the machines whose logs gave no address, by the addresses that stand in for them."""
    rows = read_machines(catalog, col("host_high") == pl.lit(HOST_HIGH, pl.UInt64))
    return dict(zip(format_addresses(rows["host_high"], rows["host_low"]), rows["machine"], strict=True))


def find_addresses(catalog: Catalog, name: str) -> list[str]:
    """List the addresses of the machine with this name. If another has had one of them, raise `UsageError`."""
    rows = read_machines(catalog)
    label = col("machine").str.to_lowercase().str.extract(r"^[^.]*", 0)
    is_own = (col("machine").str.to_lowercase() == name) | (label == name)
    rows = rows.with_columns(address=format_addresses(rows["host_high"], rows["host_low"]), label=label)
    own = rows.filter(is_own)
    if own.is_empty():
        advice = "give its address, or use --peer for a server"
        raise UsageError(f"--host: no machine called {quote(name)} is remembered; {advice}")
    if rows.filter(col("address").is_in(own["address"].implode()))["label"].n_unique() > 1:
        leases = [
            f"{address} from {utc_time(first_us):%Y-%m-%d} to {utc_time(last_us):%Y-%m-%d}"
            for address, first_us, last_us in own.select("address", "first_us", "last_us").tail(5).iter_rows()
        ]
        advice = "other machines had its addresses too, so give one with --since and --until"
        raise UsageError(f"--host: {quote(name)} had {join_words(leases)}; {advice}")
    return own["address"].unique().sort().to_list()
