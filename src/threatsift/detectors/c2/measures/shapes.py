"""The timing and the sizes of each channel's connections.

A kernel takes the channels one by one. As queries, the same took a dozen sorts and groupings of all the records.
"""

from typing import Any

import numpy as np
import polars as pl

from threatsift._util.arrays import Array
from threatsift._util.kernels import kernel
from threatsift.detectors.c2.measures.rhythm import RHYTHM, find_median, measure_rhythms
from threatsift.tables.factorize import Numbering
from threatsift.tables.grouping import keep_latest, order_by_time
from threatsift.tables.records import select, to_frame, to_records
from threatsift.traffic.packets.schema import TCP

col = pl.col
LATEST = 256
_MOST_CONTROLLERS, _ALIKE = 8, 0.8
_MOST_PACKETS_OF_FRAGMENT = 4
# A record, or a whole connection that is made of several.
_RECORD = np.dtype(
    [
        ("route", "u8"), ("start_us", "i8"), ("seconds", "f4"), ("sent", "f4"), ("received", "f4"), ("packets", "f4"),
        ("client_port", "u2"), ("protocol", "u1"), ("failed", "?"), ("midway", "?"), ("closed", "?"), ("has_size", "?"),
    ],
    align=True,
)  # fmt: skip
# `same_size` is the share of the connections within a tenth of the usual size, and `near_size` within half of it.
# The measures that begin with `long` are of the longest connection.
_SHAPE = np.dtype(
    [
        ("failed_share", "f8"), ("same_size", "f8"), ("near_size", "f8"), ("longest_s", "f8"), ("recent_s", "f8"),
        ("connections", "u4"), ("records", "u4"), ("size", "f4"), ("request_size", "f4"), ("long_packets", "f4"),
        ("long_sent", "f4"), ("long_received", "f4"), ("long_midway", "?"),
    ],
    align=True,
)  # fmt: skip


def measure_shapes(records: pl.DataFrame, requests: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return a row for each channel, and the `channel` and `start_us` of the check-ins of those that may take turns.

    `requests` has the times of those that a connection which stays open carries. Only the latest of either count.
    """
    keys = records["channel"].to_numpy()
    channels = Numbering(keys)
    keys = keys.take(channels.firsts)
    order = order_by_time(records["start_us"].to_numpy(), records["client_port"].to_numpy())
    kept, bounds = keep_latest(channels.numbers, order, LATEST)
    has_size = records["sent"].is_not_null() | records["received"].is_not_null()
    rows = select(to_records(records.hstack([has_size.alias("has_size")]), _RECORD), kept)
    shapes, starts_us, start_bounds = np.empty(len(keys), _SHAPE), np.empty(len(rows), np.int64), np.zeros_like(bounds)
    _measure(
        rows,
        bounds,
        np.empty(LATEST, _RECORD),
        np.empty(LATEST, np.int64),
        np.empty((2, LATEST)),
        shapes,
        starts_us,
        start_bounds,
    )
    starts_us, bounds = starts_us[: start_bounds[-1]], start_bounds
    if requests.height:
        starts_us, bounds = _add_requests(starts_us, bounds, channels.find(requests["channel"].to_numpy()), requests)
    columns = (
        {"channel": pl.Series(keys)}
        | to_frame(shapes).to_dict()
        | to_frame(measure_rhythms(starts_us, bounds)).to_dict()
    )
    columns["visits"] = pl.Series(np.diff(bounds))
    columns |= {name: columns[name].fill_nan(None) for name in ("size", "same_size", "near_size")}
    is_alike, counts = (shapes["same_size"] >= _ALIKE) & (shapes["connections"] > 1), np.diff(bounds)
    starts = {"channel": keys.repeat(counts * is_alike), "start_us": starts_us[is_alike.repeat(counts)]}
    return pl.DataFrame(columns), pl.DataFrame(starts)


def _add_requests(starts_us: Array, bounds: Array, numbers: Array, requests: pl.DataFrame) -> tuple[Array, Array]:
    times_us = requests["start_us"].to_numpy()
    kept, _ = keep_latest(numbers, order_by_time(times_us), LATEST)
    numbers = np.append(np.arange(len(bounds) - 1).repeat(np.diff(bounds)), numbers[kept])
    starts_us = np.append(starts_us, times_us[kept])
    kept, ends = keep_latest(numbers, np.argsort(starts_us), 2 * LATEST)
    # The last channels may have no start at all.
    return starts_us[kept], np.pad(ends, (0, len(bounds) - len(ends)), "edge")


@kernel
def _is_continuation(record: Any, earlier: Any) -> Any:
    """Tell whether a record belongs to the same connection as an earlier one from its source port.

    Meters cut a long connection into records, and may write one for each repeated SYN. One that times an idle
    connection out may record no flags for the rest, but those records are too short to hold a handshake and a close.
    """
    is_fragment = record.midway or (0 < record.packets <= _MOST_PACKETS_OF_FRAGMENT and not record.failed)
    patience_s = 2 if record.protocol != TCP else 86_400 if is_fragment else 10
    silence_s = (record.start_us - earlier.start_us) / 1e6 - earlier.seconds
    return record.client_port > 0 and not (earlier.closed and not record.midway) and silence_s < patience_s


@kernel
def _join_records(records: Array, first: int, last: int, whole: Array, numbers: Array, ends_us: Array) -> int:
    """Join one channel's records, and return how many connections they make."""
    count = 0
    for at in range(first, last):
        record, before = records[at], at - 1
        while before >= first and (
            records[before].client_port != record.client_port or records[before].route != record.route
        ):
            before -= 1
        end_us = record.start_us + np.float64(record.seconds) * 1e6
        if before >= first and _is_continuation(record, records[before]):
            number = numbers[before - first]
            connection = whole[number]
            connection.sent += record.sent
            connection.received += record.received
            connection.packets += record.packets
            connection.failed &= record.failed
            connection.has_size |= record.has_size
            ends_us[number] = max(ends_us[number], end_us)
        else:
            number, whole[count], ends_us[count] = count, record, end_us
            count += 1
        numbers[at - first] = number
    return count


@kernel
def _measure(
    records: Array,
    bounds: Array,
    whole: Array,
    numbers: Array,
    spare: Array,
    shapes: Array,
    starts_us: Array,
    start_bounds: Array,
) -> None:
    ends_us, values, started = spare[0], spare[1], 0
    for channel in range(len(shapes)):
        shape = shapes[channel]
        count = _join_records(records, bounds[channel], bounds[channel + 1], whole, numbers, ends_us)
        shape.connections, shape.records = count, bounds[channel + 1] - bounds[channel]
        shape.recent_s, shape.longest_s = (whole[count - 1].start_us - whole[0].start_us) / 1e6, -np.inf
        failed = sized = 0
        for number in range(count):
            connection = whole[number]
            failed += connection.failed
            seconds = (ends_us[number] - connection.start_us) / 1e6
            if seconds > shape.longest_s:
                shape.longest_s, shape.long_packets, shape.long_midway = seconds, connection.packets, connection.midway
                shape.long_sent, shape.long_received = connection.sent, connection.received
            if not connection.midway:
                starts_us[started] = connection.start_us
                started += 1
            if connection.has_size and not connection.failed:
                values[sized] = connection.sent + connection.received
                sized += 1
        start_bounds[channel + 1], shape.failed_share = started, failed / count
        shape.size = find_median(values, sized) if sized else np.nan
        same = near = 0
        for number in range(sized):
            same += abs(values[number] - shape.size) <= 0.1 * shape.size + 16
            near += abs(values[number] - shape.size) <= 0.5 * shape.size + 16
        shape.same_size = same / sized if sized else np.nan
        shape.near_size = near / sized if sized else np.nan
        for number in range(count):
            values[number] = whole[number].sent
        shape.request_size = find_median(values, count)


def add_rotation(channels: pl.DataFrame, starts: pl.DataFrame) -> pl.DataFrame:
    """Give the channels of a host that takes turns among controllers the rhythm that it keeps across all of them."""
    is_alike = (channels["same_size"] >= _ALIKE) & (channels["connections"] > 1)
    is_alike &= ~(channels["is_service"] | channels["is_popular"])
    if is_alike.sum() < 2 or (alike := _find_rotations(channels.filter(is_alike))).is_empty():
        return channels.with_columns(controllers=pl.lit(1, pl.UInt32))
    starts = starts.join(alike["channel", "rotation"], "channel")
    keys, starts_us = starts["rotation"].to_numpy(), starts["start_us"].to_numpy()
    rotations = Numbering(keys)
    kept, bounds = keep_latest(rotations.numbers, np.argsort(starts_us), len(keys))
    together = to_frame(measure_rhythms(starts_us[kept], bounds)).with_columns(rotation=keys[rotations.firsts])
    channels = channels.join(alike.join(together, "rotation").drop("rotation"), "channel", "left", suffix="_together")
    is_better = (col("regularity_together") >= 0.75) & (col("beats_together") > 1.5 * col("beats").clip(5))
    # Turns shorten the interval. Two programs that merely have the same timer do not.
    is_better &= (
        (col("interval_s_together") < 0.75 * col("interval_s")) | (col("beats") < 5) | (col("regularity") < 0.75)
    )
    return channels.with_columns(
        *(pl.when(is_better).then(f"{name}_together").otherwise(name).alias(name) for name in RHYTHM),
        controllers=pl.when(is_better).then("controllers").otherwise(1),
    ).drop(f"{name}_together" for name in RHYTHM)


def _find_rotations(channels: pl.DataFrame) -> pl.DataFrame:
    size_class = (col("size") + 200).log(1.3).round()
    alike = channels.select(
        "channel", "connections", rotation=pl.struct("client", "port", "protocol", size_class).hash()
    )
    if alike["rotation"].n_unique() == alike.height:
        return alike.clear()
    # A server that was visited now and then takes no turn beside one that keeps the rhythm by itself.
    alike = alike.filter(5 * col("connections") >= col("connections").max().over("rotation")).drop("connections")
    alike = alike.with_columns(controllers=pl.len().over("rotation"))
    return alike.filter(col("controllers").is_between(2, _MOST_CONTROLLERS))
