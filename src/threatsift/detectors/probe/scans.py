"""Which contacts belong to a scan: across hosts, across ports, or across both."""

from collections.abc import Callable

import polars as pl

from threatsift.detectors.probe.contacts import ACTOR, KEYS, SERVICE, TARGET, is_among
from threatsift.detectors.probe.limits import Limits
from threatsift.traffic.flows.roles import FIRST_HIGH_PORT
from threatsift.traffic.packets.schema import ICMP, TCP, UDP

col = pl.col
# UDP services that scanners look for. DNS and NTP are left out: ordinary hosts ask many such servers in vain.
SCANNED_UDP_PORTS = (19, 69, 111, 137, 161, 389, 623, 1434, 1900, 3702, 5060, 5683, 9034, 11211, 47808, 53413)
# BitTorrent, Gnutella, eMule, IPFS, Windows Delivery Optimization, Bitcoin, Tor, Syncthing and Ethereum.
_PEER_PORTS = (*range(6881, 6890), 51413, 6346, 4662, 4001, 7680, 8333, 9001, 22000, 30303)
_WEB_PORTS = (80, 443)
# High TCP ports that worms and scanners look for. Many hosts answer on them, as a node's peers do.
_SCANNED_TCP_PORTS = (1433, 2323, 2375, 3306, 3389, 5432, 5555, 5900, 6379, 7547, 8080, 8443, 9200, 27017, 37215)
# A scanner tries a target a few times and moves on. A monitor, or the client of a dead server, keeps coming back.
_MOST_TRIES, _BRIEF_US = 6, 120_000_000
_FEWEST_NEIGHBOURS, _FEWEST_NETWORKS, _FEWEST_PEER_PORTS, _FEWEST_TRADES = 8, 20, 30, 10

_IS_TCP, _IS_LOW = col("protocol") == TCP, col("dst_port") < FIRST_HIGH_PORT
_SUBNET = pl.struct("dst_high", col("dst_low") // 256).hash()
# An IPv4 /16, or an IPv6 /32.
_NETWORK = pl.when(col("dst_high") == 0).then(col("dst_low") // 2**16).otherwise(col("dst_high") // 2**32)


def find_scans(
    own: pl.DataFrame, others: pl.DataFrame, looked_up: Callable[[], pl.Expr], limits: Limits
) -> pl.DataFrame:
    """Return the contacts of scans, each with its `count`, times, and whether it was `answered`."""
    fewest = min(limits.inside_hosts, limits.outside_hosts, limits.web_hosts, limits.ports, limits.host_ports)
    tables = [table for table in (own, others) if table.height]
    if sum(table.height - table["answered"].sum() for table in tables) < max(fewest, 1):
        return pl.DataFrame()
    everything = pl.concat((table.with_columns(is_own=table is own) for table in tables), how="diagonal")
    rows = everything.filter(col("is_own") | ~col("dst_is_local"))
    suspects = rows.filter(~col("answered")).group_by(ACTOR).len().filter(col("len") >= fewest)
    if suspects.is_empty():
        return pl.DataFrame()
    is_alive = is_among(TARGET, everything[ACTOR]) | is_among(TARGET, everything.filter("answered")[TARGET])
    rows = _drop_peers(rows.join(suspects, ACTOR, "semi"))
    # A host that asked DNS for an outside address did not guess it.
    rows = rows.with_columns(missed=~col("answered") & (col("dst_is_local") | ~looked_up()))
    rows = rows.with_columns(
        unused=col("missed") & ~is_alive,
        brief=col("missed") & ((col("count") <= _MOST_TRIES) | (col("last_us") - col("first_us") < _BRIEF_US)),
    )
    known = rows.filter("is_own")
    found = [_find_across_hosts(rows, limits), _find_across_ports(known, limits), _find_across_both(known, limits)]
    return pl.concat(part.select(rows.columns) for part in found).filter(col("dst_low") > 0).unique(KEYS)


def _drop_peers(rows: pl.DataFrame) -> pl.DataFrame:
    """Leave out the contacts of peer-to-peer nodes and mesh VPNs, which try many of their peers in vain."""
    port, subnets = (*ACTOR, "dst_port"), _SUBNET.filter(~col("answered")).n_unique()
    is_unsought = ~_IS_LOW & ~col("dst_port").is_in(SCANNED_UDP_PORTS + _SCANNED_TCP_PORTS)
    traded = col("count").filter(col("answered") & ~col("dst_is_local")).sum()
    is_scattered = (~col("answered")).sum() < _FEWEST_NEIGHBOURS * subnets
    is_node = (traded >= _FEWEST_TRADES) & (traded >= (~col("answered")).sum() / 10) & is_scattered
    # A mesh VPN tries its peers' private addresses from the very port on which it listens itself.
    finds_paths = (col("protocol") == UDP) & col("from_same_port") & (is_scattered | (traded > 0)).over(port)
    is_peer = is_unsought & (finds_paths | (is_node.over(port) & ~col("dst_is_local")))
    return rows.filter(~col("dst_port").is_in(_PEER_PORTS), ~is_peer.fill_null(False))


def _find_across_hosts(rows: pl.DataFrame, limits: Limits) -> pl.DataFrame:
    keys = [*ACTOR, *SERVICE, "dst_is_local"]
    # Live hosts get datagrams and ICMP errors that need no answer.
    is_tried = col("brief") & (_IS_TCP | col("unused"))
    groups = rows.group_by(keys).agg(
        col("is_own").any(),
        tried=is_tried.sum(),
        unused=col("unused").sum(),
        missed=col("missed").sum(),
        total=pl.when(col("dst_low") == 0).then("count").otherwise(1).sum(),
        subnets=_SUBNET.filter("missed").n_unique(),
        networks=_NETWORK.filter("missed").n_unique(),
    )
    share, is_dense = col("missed") / col("total"), col("missed") >= _FEWEST_NEIGHBOURS * col("subnets")
    is_swept = (col("unused") >= limits.unused_addresses) & is_dense
    inside = ((col("tried") >= limits.inside_hosts) & (share >= 0.5)) | (is_swept & (share >= 0.25))
    # The peers of file sharing are scattered, and each has a port of its own.
    shares_files = (~_IS_LOW & ~col("dst_is_local") & (col("missed") <= 2)).sum().over(ACTOR) >= _FEWEST_PEER_PORTS
    is_sought = (_IS_TCP & (_IS_LOW | ~shares_files)) | (
        (col("protocol") == UDP) & col("dst_port").is_in(SCANNED_UDP_PORTS)
    )
    fewest = pl.when(col("dst_port").is_in(_WEB_PORTS)).then(limits.web_hosts).otherwise(limits.outside_hosts)
    outside = (col("tried") >= fewest) & (share >= 0.8) & (is_sought | (is_dense & (col("protocol") != ICMP)))
    outside |= is_swept & (share >= 0.25)
    # Where neither side is known to be ours, only a sensor beside the scanner could see it try the whole Internet.
    is_ours = col("is_own") | (col("networks") >= _FEWEST_NETWORKS)
    return rows.join(groups.filter(is_ours, pl.when("dst_is_local").then(inside).otherwise(outside)), keys, "semi")


def _find_across_ports(rows: pl.DataFrame, limits: Limits) -> pl.DataFrame:
    """Find scans of one host's ports. Passive FTP, RPC, calls and traceroute move among high ports only."""
    keys = [*ACTOR, *TARGET, "protocol"]
    groups = rows.group_by(keys).agg(
        tried=col("missed").sum(), low=(col("missed") & _IS_LOW).sum(), total=pl.len(), tries=col("count").median()
    )
    tried, low = col("tried"), col("low")
    # Scanners favour the low ports. A flood at random ports does not, and comes back to each.
    favours_low = (low >= pl.when(_IS_TCP).then(5).otherwise(10)) & (low >= tried / 20)
    is_thorough = _IS_TCP & ((low >= 5) | (tried >= 25 * limits.ports)) & (col("tries") <= _MOST_TRIES)
    is_scan = (tried >= limits.ports) & (tried >= col("total") / 2) & (favours_low | is_thorough)
    return rows.join(groups.filter(is_scan), keys, "semi")


def _find_across_both(rows: pl.DataFrame, limits: Limits) -> pl.DataFrame:
    """Find scans of a few ports on each of a few inside hosts."""
    rows = rows.filter("dst_is_local", _IS_TCP)
    tried = col("brief").sum()
    rows = rows.filter(tried.over(*ACTOR, "dst_port") >= 3).filter(tried.over(*ACTOR, *TARGET) >= 3)
    return rows.filter(((tried >= limits.host_ports) & (tried >= pl.len() / 2)).over(ACTOR))
