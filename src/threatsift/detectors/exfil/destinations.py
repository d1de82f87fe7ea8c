"""From connections to what each host sent to each peer, and how rare and how new that peer is."""

from __future__ import annotations

from typing import TYPE_CHECKING

import polars as pl

from threatsift._util.times import DAY_US
from threatsift.detectors.exfil.tables import BLOCK, HOST, SERVER
from threatsift.names.domains import add_sites, describe_hosts
from threatsift.names.lists import place_pattern
from threatsift.names.matching import match_all
from threatsift.tables.windows import Window
from threatsift.traffic.addresses import format_addresses, is_private
from threatsift.traffic.name_index import is_looked_up, name_connections
from threatsift.traffic.packets.schema import TCP

if TYPE_CHECKING:
    from threatsift.memory.view import MemoryView

col = pl.col
# Calls, games and VPNs are UDP, and live video is RTMP. Of UDP, only QUIC carries files.
_CARRIES_FILES = pl.when(col("protocol") == TCP).then(col("dst_port") != 1935).otherwise(col("dst_port") == 443)
_SPAN_US = col("last_us") - col("start_us")
# The records of one socket are one connection if it was opened at most once, and was heard from all along.
_IS_ONE_CONNECTION = (col("openings") <= 1) & ((col("open_us") >= _SPAN_US / 2) | (col("count") >= _SPAN_US / 1.8e9))
_HELD_US = pl.when(_IS_ONE_CONNECTION).then(_SPAN_US).otherwise("longest_us") * (col("protocol") == TCP)
_PLACES = ("file_sharing", "drives", "backup_services")
# A cloud drive takes its uploads under another domain than its pages.
_SERVICE = col("site").str.replace(r"^(dropbox|box)(?:api|usercontent|cloud)\.|-my(\.sharepoint)\.", "${1}${2}.")
_MEMORY_DAYS = 28
_NO_ASKERS = pl.DataFrame(schema={**dict.fromkeys(HOST, pl.UInt64), "name": pl.String})


def total_destinations(window: Window, least_sent: float, least_held_us: float) -> pl.DataFrame:
    """Return a row for each host and peer that reach one of these limits. A peer is a site, or else an address."""
    parts = [_total_part(part, least_sent, least_held_us) for part in window.split_by_host()]
    parts = [part for part in parts if part.height]
    return _add_users(pl.concat(parts), window) if parts else pl.DataFrame()


def _total_part(window: Window, least_sent: float, least_held_us: float) -> pl.DataFrame:
    rows = window["sockets"]
    if rows.is_empty():
        return rows
    spans_us = rows["last_us"].to_numpy() - rows["start_us"].to_numpy()
    if rows["sent"].to_numpy().sum() < least_sent and spans_us.max() < least_held_us:
        return pl.DataFrame()
    rows = rows.with_columns(held_us=_HELD_US, end_us="last_us")
    rows = rows.with_columns(col("sent", "received").mul(_CARRIES_FILES).name.prefix("file_"))
    rows = rows.filter((col("file_sent").sum().over(HOST) >= least_sent) | (col("held_us") >= least_held_us))
    if rows.is_empty():
        return pl.DataFrame()
    rows = name_connections(rows, window).filter((col("by_proxy") & col("name").is_not_null()) | ~is_private("dst"))
    if rows.is_empty():
        return pl.DataFrame()
    # Anyone can claim a good name. It does not count if DNS gave it other addresses, and gave this one to no name.
    is_false = col("resolved") & ~col("looked_up") & ~col("by_proxy") & ~is_looked_up(window)
    rows = rows.with_columns(name=pl.when(~is_false).then("name"))
    facts = describe_hosts(rows["name"]).select("name", _SERVICE, "is_popular", "is_local_name")
    rows = rows.join(facts, "name", "left", maintain_order="left").with_columns(
        address=format_addresses(rows["dst_high"], rows["dst_low"]),
        **{f"is_{kind}": match_all(rows["name"], place_pattern(kind)) for kind in _PLACES},
    )
    rows = rows.with_columns(col("is_popular", "is_local_name", *(f"is_{kind}" for kind in _PLACES)).fill_null(False))
    rows = rows.with_columns(party=pl.coalesce("site", "address"), block=BLOCK)
    longest = pl.struct(*SERVER, "dst_port", "name", "held_us", "start_us", "last_us", "sent", "received")
    busiest = (*SERVER, "block", "dst_port", "protocol", "name", "site", "address", "source", r"^is_.*$")
    rows = rows.sort("file_sent", "held_us", *SERVER, "src_port", descending=True)
    totals = rows.group_by(*HOST, "party").agg(
        col(busiest).first(),
        col("file_sent", "file_received").sum(),
        col("start_us").min(),
        col("last_us", "held_us").max(),
        connections=pl.len(),
        longest=longest.get(col("held_us").arg_max()),
    )
    is_held = (col("held_us") >= least_held_us) & col("name").is_not_null() & ~col("is_popular")
    return totals.filter((col("file_sent") >= least_sent) | is_held)


def _add_users(rows: pl.DataFrame, window: Window) -> pl.DataFrame:
    """Count the hosts that use each peer, as `users`, and those that use any, as `hosts`. Both may be too low."""
    audiences = window["audiences"].select("block", "hosts") if window["audiences"].height else None
    rows = rows.with_columns(users=col("src_low").n_unique().over("party"), hosts=1)
    if audiences is not None:
        by_block = audiences.select("block", by_block=col("hosts").bitwise_count_ones())
        hosts = audiences.select(col("hosts").bitwise_or().bitwise_count_ones()).item()
        rows = rows.join(by_block, "block", "left").with_columns(hosts=hosts)
        # One address may serve many names, so it speaks only for a peer that has none.
        rows = rows.with_columns(users=pl.max_horizontal("users", col("by_block") * col("name").is_null()))
    if not rows["site"].count():
        return rows
    askers = [_list_askers(part, rows["site"]) for part in window.split_by_host()]
    by_name = pl.concat(askers).group_by("site").len("by_name")
    return rows.join(by_name, "site", "left").with_columns(users=pl.max_horizontal("users", "by_name"))


def _list_askers(window: Window, sites: pl.Series) -> pl.DataFrame:
    """List each host that asked for one of these sites, once for each site."""
    tables = [window.read_hours(name) for name in ("client_names", "answers", "logged_names")]
    asked = pl.concat([_NO_ASKERS, *(rows.select(*HOST, "name") for rows in tables if rows.height)])
    names = add_sites(asked.select(col("name").drop_nulls().unique())).with_columns(_SERVICE)
    names = names.filter(col("site").is_in(sites.implode()))
    return asked.join(names.select("name", "site"), "name").select(*HOST, "site").unique()


def add_history(rows: pl.DataFrame, memory: MemoryView | None) -> pl.DataFrame:
    """Add `is_new_peer`, and in bytes a day what the host usually sends: `usual_sent` in all, `usual_to_peer` here."""
    time_us = int(rows["last_us"].to_numpy().min())
    if memory is None or not memory.count_days(time_us):
        return rows.with_columns(
            is_new_peer=False, usual_sent=pl.lit(None, pl.Float64), usual_to_peer=0, days_on_path=0
        )
    rows = rows.with_columns(
        host=format_addresses(rows["src_high"], rows["src_low"]), peer=pl.coalesce("name", "address")
    )
    day = col("hour_us") // DAY_US
    loads = memory.read_loads(rows["host"], time_us, _MEMORY_DAYS).group_by("host", day).agg(col("bytes_sent").sum())
    paths = memory.read_contacts(rows, time_us, _MEMORY_DAYS).group_by("host", "peer", day).agg(col("bytes_sent").sum())
    rows = rows.with_columns(is_new_peer=memory.look_up(rows["peer"], time_us)["site_first_us"].is_null())
    rows = rows.join(loads.group_by("host").agg(usual_sent=col("bytes_sent").median()), "host", "left")
    paths = paths.group_by("host", "peer").agg(usual_to_peer=col("bytes_sent").median(), days_on_path=pl.len())
    return rows.join(paths, ["host", "peer"], "left").with_columns(col("usual_to_peer", "days_on_path").fill_null(0))
