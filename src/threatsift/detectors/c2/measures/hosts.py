"""What the rest of a host's traffic says of each of its channels."""

import numpy as np

from threatsift.detectors.c2.evidence.connections import SERVER
from threatsift.detectors.c2.services import DNS, classify_ports
from threatsift.tables.columns import Columns
from threatsift.tables.factorize import Numbering, hash_rows
from threatsift.traffic import services
from threatsift.traffic.packets.schema import TCP
from threatsift.traffic.stand_ins import SERVER_HIGH

_NEVER_US = np.iinfo(np.int64).max
_FEWEST_SWEPT, _FEWEST_SPRAYED = 10, 30
_LEAST_TRADING_SHARE = 0.1


def add_host_context(channels: Columns) -> Columns:
    """Add what each channel's port says, and what is known of its host before anything is timed."""
    hosts, kinds = Numbering(channels.client), classify_ports(channels.port, channels.protocol)
    # The /16 of an IPv4 address, or the /32 of an IPv6 one.
    provider = np.where(channels.server_high == 0, channels.server_low >> 16, channels.server_high >> 32)
    providers = Numbering(hash_rows([channels.client, provider]))
    address_check_us = hosts.spread(np.where(channels.is_address_check, channels.first_us, _NEVER_US), "min")
    # The connections of such a channel are only inferred from lookups.
    by_lookup = (channels.server_high == SERVER_HIGH) & (channels.port == DNS)
    return channels.add(**kinds).add(
        # Of the logs on one timeline, only some may say which hosts are ours.
        client_is_local=hosts.spread(channels.client_is_local, "max"),
        peers=hosts.count_distinct(channels.peer).take(hosts.numbers),
        host_first_us=hosts.spread(channels.first_us, "min"),
        neighbours=providers.count_distinct(channels.hash(*SERVER)).take(providers.numbers) - 1,
        odd_peers=hosts.spread(~kinds["is_service"] & ~kinds["is_web"], "sum"),
        since_address_check_s=np.where(
            address_check_us == _NEVER_US, np.nan, (channels.first_us - address_check_us) / 1e6
        ),
        is_local=channels.server_is_local & ~channels.by_proxy,
        is_service=kinds["is_service"] & ~by_lookup,
        by_lookup=by_lookup,
        is_web=kinds["is_web"] | channels.by_proxy,
    )


def add_ftp(channels: Columns) -> Columns:
    """Mark a host's channels with an FTP server from which it fetched more than it sent."""
    is_ftp = channels.service == services.FTP
    if not is_ftp.any():
        return channels.add(fetches_by_ftp=is_ftp)
    servers = Numbering(channels.hash("client", *SERVER))
    fetched = servers.spread((channels.bytes_received - channels.bytes_sent) * ~is_ftp, "sum")
    return channels.add(fetches_by_ftp=servers.spread(is_ftp, "max") & (fetched > 0))


def add_shared_timers(channels: Columns) -> Columns:
    """Count the different sites that a host polls at each channel's interval, to the second."""
    is_polled = (channels.beats >= 8) & (channels.jitter_s < 1) & (channels.failed_share < 0.5) & channels.is_named
    counts = np.zeros(len(channels), np.int64)
    if is_polled.any():
        polled = channels.select("client", "interval_s", "site_key").take(is_polled)
        timers = Numbering(hash_rows([polled.client, polled.interval_s.round().astype(np.int64)]))
        counts[is_polled] = timers.count_distinct(polled.site_key).take(timers.numbers)
    return channels.add(sites_on_timer=counts)


def merge_sweeps(channels: Columns) -> Columns:
    """Replace a host's many unanswered channels on one port by a single row, whose `swept` counts them."""
    is_silent = (channels.protocol == TCP) & (channels.connections < 10)
    # Single datagrams to a run of neighbouring addresses are no file sharing, whose peers are scattered.
    is_silent |= ~channels.is_local & ~channels.is_service & (channels.neighbours >= _FEWEST_SPRAYED)
    is_silent &= channels.failed_share == 1
    if np.count_nonzero(is_silent) < _FEWEST_SWEPT:
        return channels.add(**dict.fromkeys(("swept", "tried"), np.zeros(len(channels), np.int64)))
    ports = Numbering(channels.hash("client", "port", "protocol"))
    swept, tried = ports.spread(is_silent, "sum"), np.bincount(ports.numbers).take(ports.numbers)
    # A peer-to-peer node dials many in vain, but it also trades with many on that port, by TCP or UDP.
    has_traded = (channels.bytes_sent > 0) & (channels.bytes_received > 0) & (channels.failed_share < 1)
    trades = Numbering(channels.hash("client", "port")).spread(has_traded, "sum")
    is_odd = ~channels.is_service & ~channels.is_web & ~channels.is_local & ~channels.is_remote_control
    is_node = is_odd & (trades >= _FEWEST_SWEPT) & (trades >= _LEAST_TRADING_SHARE * tried)
    is_swept = is_silent & (swept >= _FEWEST_SWEPT) & (swept > tried / 2) & ~is_node
    channels = channels.add(swept=swept * is_swept, tried=tried)
    if not is_swept.any():
        return channels
    rows = np.flatnonzero(is_swept)
    rows = rows[np.lexsort((channels.server_low[rows], channels.server_high[rows]))]
    sweeps = Numbering(ports.numbers[rows])
    members = channels.select("first_us", "last_us", "count", "total").take(rows)
    totals = members.combine(sweeps, {"first_us": "min", "last_us": "max", "count": "sum", "total": "sum"})
    # The row of a sweep is that of its lowest address.
    return Columns.concatenate([channels.take(~is_swept), channels.take(rows[sweeps.firsts]).add(**vars(totals))])
