"""The timing and the sizes of each channel's connections.

A kernel takes the channels one by one. As queries, the same took a dozen sorts and groupings of all the records.
"""

from typing import Any

import numpy as np

from threatsift._util.arrays import Array
from threatsift._util.kernels import kernel
from threatsift.detectors.c2.measures.rhythm import find_median, measure_rhythms
from threatsift.tables.columns import Columns
from threatsift.tables.grouping import keep_latest, order_by_time
from threatsift.tables.records import pack_records, select
from threatsift.traffic.packets.schema import TCP

LATEST = 256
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


def measure_shapes(records: Columns, requests: Columns) -> tuple[Columns, Columns]:
    """Return a row for each channel, and the channel's `number` and the `start_us` of each check-in.

    The records are in the order of time. `requests` has the times of those that a connection which stays open carries.
    Only the latest of either count.
    """
    kept, bounds = keep_latest(records.number, np.arange(len(records)), LATEST)
    records = records.add(
        has_size=~(np.isnan(records.sent) & np.isnan(records.received)),
        **{name: np.fmax(records[name], 0) for name in ("seconds", "sent", "received", "packets")},
    )
    rows = select(pack_records({name: records[name] for name in _RECORD.names or ()}, len(records), _RECORD), kept)
    shapes, starts_us, start_bounds = np.empty(len(bounds) - 1, _SHAPE), np.empty_like(kept), np.zeros_like(bounds)
    whole, numbers, spare = np.empty(LATEST, _RECORD), np.empty(LATEST, np.int64), np.empty((2, LATEST))
    _measure(rows, bounds, whole, numbers, spare, shapes, starts_us, start_bounds)
    starts_us, bounds = starts_us[: start_bounds[-1]], start_bounds
    if len(requests):
        starts_us, bounds = _add_requests(starts_us, bounds, requests)
    visits = np.diff(bounds)
    measures = Columns.from_records(shapes).add(**vars(measure_rhythms(starts_us, bounds)), visits=visits)
    return measures, Columns(number=np.arange(len(shapes)).repeat(visits), start_us=starts_us)


def _add_requests(starts_us: Array, bounds: Array, requests: Columns) -> tuple[Array, Array]:
    kept, _ = keep_latest(requests.number, order_by_time(requests.start_us), LATEST)
    numbers = np.append(np.arange(len(bounds) - 1).repeat(np.diff(bounds)), requests.number[kept])
    starts_us = np.append(starts_us, requests.start_us[kept])
    kept, bounds = keep_latest(numbers, np.argsort(starts_us), 2 * LATEST, len(bounds) - 1)
    return starts_us[kept], bounds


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
