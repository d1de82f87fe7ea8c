"""What the DNS, HTTP and TLS events say of each channel."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from threatsift._util.arrays import Array
from threatsift.detectors.c2.evidence import handshakes, requests
from threatsift.detectors.c2.evidence.connections import AS_FLOW, CLIENT, SERVER
from threatsift.detectors.c2.measures.channels import Traffic
from threatsift.detectors.c2.services import DNS
from threatsift.tables.columns import Columns, hash_texts
from threatsift.tables.factorize import Combination, Numbering, hash_columns, hash_rows
from threatsift.tables.grouping import find_positions, order_by_time
from threatsift.tables.matching import find_neighbours, pair_up
from threatsift.tables.records import make_nulls, or_zero
from threatsift.tables.windows import Window

col = pl.col
_ROUTE = (*CLIENT, *SERVER, "port")
_ROUTE_OF_FLOW = tuple(AS_FLOW[name] for name in _ROUTE)
_TEXTS = ("request", "user_agent", "subject", "ja3", "ja4")
_OF_LOOKUPS = ("answers", "no_such_name")


def list_request_times(traffic: Traffic, window: Window) -> Columns:
    """Return the channel's `number` and the `start_us` of each request that is not the first on its connection."""
    events = window["client_names"]
    if events.is_empty():
        return Columns(number=np.zeros(0, np.int64), start_us=np.zeros(0, np.int64))
    times_us, routes = events["time_us"].to_numpy(), hash_columns(events, *_ROUTE_OF_FLOW)
    order = order_by_time(times_us)
    # A proxy's log has the client port 0, and gives each request a connection of its own.
    is_later = events["src_port"].to_numpy() != 0
    is_later[order[Numbering(hash_rows([routes, or_zero(events["src_port"])])[order]).firsts]] = False
    rows, numbers = _assign_to_channels(routes[is_later], hash_texts(events["name"])[is_later], traffic.routes)
    return Columns(number=numbers, start_us=times_us[is_later][rows])


def add_events(channels: Columns, traffic: Traffic, window: Window) -> Columns:
    """Add the totals of each channel's events. Counts are 0, and texts null, where there was no such event."""
    of_requests = _total_events(window.read_hours("requests"), {**requests.TOTALS, "count": "sum"}, traffic)
    of_requests["requests"] = of_requests.pop("count")
    channels = channels.add(**of_requests, **_total_events(_add_certificates(window), handshakes.TOTALS, traffic))
    ja4_key, ja3_key = hash_texts(channels.ja4), hash_texts(channels.ja3)
    program = _find_programs(channels, window["programs"])
    return _add_lookups(channels, window.read_hours("lookups")).add(
        fingerprint_key=np.where(ja4_key != 0, ja4_key, ja3_key),
        program=program,
        program_key=hash_texts(program),
        since_download_s=_measure_time_since_download(channels, window["downloads"]),
    )


def _assign_to_channels(event_routes: Array, name_keys: Array, routes: Columns) -> tuple[Array, Array]:
    """Pair the positions of events with the numbers of their channels.

    An event without a name is of every channel on its route, unless that leads to a proxy.
    """
    ends, is_direct = routes.hash(*_ROUTE), ~routes.by_proxy
    keys = hash_rows([np.append(ends, ends[is_direct]), np.append(routes.name_key, 0 * routes.name_key[is_direct])])
    numbers = np.append(routes.number, routes.number[is_direct])
    distinct = Numbering(hash_rows([keys, numbers])).firsts
    rows, matches = pair_up(hash_rows([event_routes, name_keys]), keys[distinct])
    return rows, numbers[distinct][matches]


def _total_events(
    events: pl.DataFrame, totals: Mapping[str, Combination], traffic: Traffic
) -> dict[str, Array | pl.Series]:
    """Return the totals of these events, with a row for each channel."""
    count = len(traffic.channels)
    if events.is_empty():
        zeros, nulls = np.zeros(count, np.int64), make_nulls(count)
        return {name: nulls if name in _TEXTS else zeros for name in totals}
    rows, numbers = _assign_to_channels(hash_columns(events, *_ROUTE), hash_texts(events["name"]), traffic.routes)
    sums = {name: np.bincount(numbers, or_zero(events[name])[rows], count) for name in totals if name not in _TEXTS}
    texts = events[[name for name in totals if name in _TEXTS]][rows].hstack([pl.Series("number", numbers)])
    greatest = Columns.from_frame(texts.group_by("number").max())
    greatest = greatest.take_or_blank(find_positions(np.arange(count), greatest.number))
    return {name: greatest[name] if name in _TEXTS else sums[name].astype(np.int64) for name in totals}


def _add_certificates(window: Window) -> pl.DataFrame:
    """Return the handshakes, with what a log of certificates says of those that they refer to."""
    rows = window.read_hours("handshakes")
    if rows.is_empty() or window["certificates"].is_empty():
        return rows
    return rows.update(window["certificates"].select("certificate", *handshakes.CERTIFICATE_TOTALS), on="certificate")


def _add_lookups(channels: Columns, lookups: pl.DataFrame) -> Columns:
    """Add how the lookups of each channel's host were answered: all of them, and those that the channel carries."""
    if lookups.is_empty():
        zeros = np.zeros(len(channels), np.int64)
        return channels.add(**{f"{whose}{name}": zeros for whose in ("", "host_") for name in _OF_LOOKUPS})
    counts = Columns(**{name: or_zero(lookups[name]) for name in _OF_LOOKUPS})
    for whose, keys, applies in (("host_", CLIENT, True), ("", (*CLIENT, *SERVER), channels.port == DNS)):
        groups = Numbering(hash_columns(lookups, *keys))
        places = np.where(applies, groups.find(channels.hash(*keys)), -1)
        totals = counts.combine(groups, dict.fromkeys(_OF_LOOKUPS, "sum")).take_or_blank(places)
        channels = channels.add(**{f"{whose}{name}": totals[name] for name in _OF_LOOKUPS})
    return channels


def _find_programs(channels: Columns, programs: pl.DataFrame) -> pl.Series:
    """Return the program that used each channel's server most, where an endpoint's log names it."""
    if programs.is_empty():
        return make_nulls(len(channels))
    busiest = programs.sort("count", "program").unique(_ROUTE_OF_FLOW, keep="last")
    places = find_positions(channels.hash(*_ROUTE), hash_columns(busiest, *_ROUTE_OF_FLOW))
    found: pl.Series = Columns(program=busiest["program"]).take_or_blank(places).program
    return found


def _measure_time_since_download(channels: Columns, downloads: pl.DataFrame) -> Array:
    """Return how many seconds before a channel began its host last downloaded a program, or NaN."""
    if downloads.is_empty():
        return np.full(len(channels), np.nan)
    times_us = downloads["first_us"].to_numpy()
    last = find_neighbours(channels.client, channels.first_us, hash_columns(downloads, *CLIENT), times_us, "backward")
    return np.where(last < 0, np.nan, (channels.first_us - times_us[last]) / 1e6)
