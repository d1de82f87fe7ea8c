"""What is measured of each channel. Training and scoring both come through here."""

from collections.abc import Callable

import numpy as np
import polars as pl

from threatsift._util.arrays import Array
from threatsift._util.threads import map_in_order
from threatsift.detectors.c2.evidence.connections import SERVER
from threatsift.detectors.c2.measures.channels import Traffic, group_into_channels
from threatsift.detectors.c2.measures.crowd import add_crowd, assume_worst_crowd, take_census
from threatsift.detectors.c2.measures.events import add_events, list_request_times
from threatsift.detectors.c2.measures.hosts import add_ftp, add_host_context, add_shared_timers, merge_sweeps
from threatsift.detectors.c2.measures.rotation import add_rotation
from threatsift.detectors.c2.measures.shapes import LATEST, measure_shapes
from threatsift.tables.columns import Columns
from threatsift.tables.grouping import keep_latest
from threatsift.tables.windows import Window

FindSuspects = Callable[[Columns], Array]
_PARTS_AT_ONCE = 2


def measure_channels(
    window: Window, knows_inside: bool = False, find_suspects: FindSuspects | None = None
) -> Columns | None:
    """Return a row for each channel of our hosts, or None if there is none. A sweep becomes one row.

    `find_suspects` marks the channels that are worth keeping, so that a large window needs little memory.
    """

    def measure(part: Window) -> tuple[Columns, Columns | None] | None:
        traffic = group_into_channels(part)
        return _measure_part(traffic, part, find_suspects) if traffic else None

    if window.count_parts() > 1:
        measured = [each for each in map_in_order(measure, window.split_by_host(), _PARTS_AT_ONCE) if each]
    else:
        measured = [each] if (each := measure(window)) else []
    if not (suspects := [found for _, found in measured if found]):
        return None
    census = Columns.concatenate([census for census, _ in measured])
    return add_crowd(Columns.concatenate(suspects), census, knows_inside) or None


def _measure_part(traffic: Traffic, part: Window, find_suspects: FindSuspects | None) -> tuple[Columns, Columns | None]:
    """Return the census of some hosts' channels, and those of them that are suspects."""
    channels = _add_timing(add_host_context(traffic.channels), traffic, part)
    channels = add_events(add_shared_timers(add_ftp(channels)), traffic, part)
    census, channels = take_census(channels), merge_sweeps(channels)
    if find_suspects:
        is_suspect = find_suspects(assume_worst_crowd(channels))
        if not is_suspect.any():
            return census, None
        channels = channels.take(is_suspect)
    return census, _add_examples(channels, traffic)


def _add_timing(channels: Columns, traffic: Traffic, part: Window) -> Columns:
    """Add each channel's rhythm and sizes."""
    shapes, starts = measure_shapes(traffic.connections, list_request_times(traffic, part))
    # Of a busy channel only the latest records are measured, so its connections are scaled up from those.
    total = (shapes.connections * channels.count / shapes.records).round().astype(np.int64)
    return add_rotation(channels.add(**vars(shapes), total=total, number=np.arange(len(channels))), starts)


def _add_examples(channels: Columns, traffic: Traffic) -> Columns:
    """Add each channel's `first` connection, and the starts and sizes of its latest."""
    connections, places = traffic.connections, np.full(len(traffic.channels), -1)
    places[channels.number] = np.arange(len(channels))
    own = np.flatnonzero(places.take(connections.number) >= 0)
    numbers = places.take(connections.number[own])
    kept, _ = keep_latest(numbers, np.arange(len(own)), LATEST)
    latest = connections.select("start_us", "sent", "received").take(own[kept])
    rows = Columns(number=numbers[kept], starts_s=latest.start_us / 1e6, sizes_bytes=latest.sent + latest.received)
    lists = rows.to_frame().group_by("number", maintain_order=True).agg(pl.all())
    first = connections.select(*SERVER, "client_port", "uid", "community_id", "source").take(channels.first_connection)
    return channels.add(
        first=first.to_frame().to_struct(), starts_s=lists["starts_s"], sizes_bytes=lists["sizes_bytes"]
    )
