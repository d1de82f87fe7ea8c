"""Reading the records of many data sets in one call, each by its template."""

from typing import Any

import numpy as np

from threatsift._util.arrays import Array
from threatsift._util.kernels import int64, parser, routine
from threatsift.traffic.flow_export import templates as role
from threatsift.traffic.flow_export.layouts import ETHERNET_LINK, MAX_RATE, RAW_LINK, UNSTATED, number_at, read_frame
from threatsift.traffic.packets.schema import IPV4_PREFIX, LATEST_TIME_US, SYN, TCP

# A data set with all that its records depend on. Its template and its samplers are spans of two shared tables.
_COLUMNS = (
    "at", "end", "fields_at", "fields_end", "least_bytes", "samplers_at", "samplers_end",
    "exporter", "export_us", "uptime_ms", "boot_ms", "shift_us", "rate",
)  # fmt: skip
DATA_SET = np.dtype([(name, "i8") for name in _COLUMNS])
_NTP_TO_UNIX_S = 2_208_988_800
_HOUR_MS, _YEAR_US = 3_600_000, 366 * 86_400_000_000
# Of packets or bytes in a record; keeps all sums far from overflow.
_MOST = 1 << 44
# Added to an interface's number, it gives that interface a place among the samplers.
INTERFACES = 1 << 48
_DENIED = 3


@parser
def _has(held: int, wanted: int) -> bool:
    return held >> wanted & 1 == 1


@parser
def read_record(data: Array, at: int, end: int, fields: Array, values: Array) -> tuple[int, int]:
    """Return where the record ends, or -1 if the set ends first, and a bit for each role that it fills.

    `values` gets a row for each role: its number and unit, or else its position and length.
    """
    held = 0
    for number in range(len(fields)):
        length, purpose = int64(fields[number, 0]), int64(fields[number, 1])
        if length == role.VARIABLE:
            if at >= end or (data[at] == 255 and at + 3 > end):
                return -1, 0
            length, at = (number_at(data, at + 1, 2), at + 3) if data[at] == 255 else (int64(data[at]), at + 1)
        if at + length > end:
            return -1, 0
        if purpose in (role.SRC_V6, role.DST_V6, role.FRAME, role.IP_FRAME):
            values[purpose, 0], values[purpose, 1] = at, length
        elif purpose != role.SKIPPED:
            values[purpose, 0], values[purpose, 1] = number_at(data, at, length), fields[number, 2]
        held |= 1 << purpose
        at += length
    return at, held


@routine
def count_records(data: Array, at: int, end: int, fields: Array, least_bytes: int, values: Array) -> int:
    """Count the whole records in a data set."""
    count = 0
    while at >= 0 and end - at >= least_bytes:
        at, _ = read_record(data, at, end, fields, values)
        count += at >= 0
    return count


@parser
def _get_value(values: Array, held: int, wanted: int, otherwise: int) -> Any:
    return values[wanted, 0] if _has(held, wanted) else otherwise


@parser
def _count(values: Array, held: int, wanted: int) -> Any:
    return values[wanted, 0] if _has(held, wanted) and 0 <= values[wanted, 0] < _MOST else UNSTATED


@parser
def _mark_totals(values: Array, held: int) -> int:
    """Return a bit for each of the four `COUNTS` that is a running total. Their roles follow each other."""
    bits = 0
    for number in range(4):
        if _has(held, role.PACKETS + number) and values[role.PACKETS + number, 1] == role.TOTAL:
            bits |= 1 << number
    return bits


@parser
def read_stated_rate(values: Array, held: int) -> Any:
    """Return the sampling rate in a record, or 0. Devices state it in four ways (RFC 5477)."""
    rate = _count(values, held, role.INTERVAL)
    size, population = _count(values, held, role.SAMPLE_SIZE), _count(values, held, role.POPULATION)
    selected, passed_over = _count(values, held, role.SELECTED), _count(values, held, role.PASSED_OVER)
    if rate <= 0 and size > 0 and population > 0:
        rate = (population + size // 2) // size
    elif rate <= 0 and selected > 0:
        rate = (selected + passed_over + selected // 2) // selected if passed_over >= 0 else selected
    elif rate <= 0 and _has(held, role.PROBABILITY):
        rate = _invert(values[role.PROBABILITY, 0], values[role.PROBABILITY, 1] == role.SHORT_FLOAT)
    return rate if 0 < rate <= MAX_RATE else 0


@parser
def _invert(bits: int, is_short: bool) -> Any:
    """Turn the bits of a floating-point probability into one packet in so many, or 0 if it is none."""
    width, bias = (23, 127) if is_short else (52, 1023)
    exponent = (bits >> width) - bias
    if not -30 <= exponent <= 0:
        return 0
    return int64((1 << -exponent) / (1 + (bits & (1 << width) - 1) / (1 << width)) + 0.5)


@parser
def _find_rate(values: Array, held: int, data_set: Any, samplers: Array) -> Any:
    rate = read_stated_rate(values, held)
    if rate:
        return rate
    for wanted in (role.SAMPLER, role.IN_INTERFACE, role.OUT_INTERFACE):
        if _has(held, wanted):
            key = values[wanted, 0] + (0 if wanted == role.SAMPLER else INTERFACES)
            for number in range(data_set.samplers_at, data_set.samplers_end):
                if samplers[number, 0] == key:
                    return samplers[number, 1]
    return data_set.rate or UNSTATED


@parser
def _read_time_us(values: Array, held: int, wanted: int, data_set: Any, uptime_ms: int) -> Any:
    """Return one of a record's times, or 0 if the record states none or an impossible one."""
    value, unit = values[wanted, 0], values[wanted, 1]
    if not _has(held, wanted):
        return 0
    if unit == role.UPTIME_MS:
        # The counter wraps after 49 days, and a flow may end just after its datagram was stamped.
        time_us = data_set.export_us - (((uptime_ms - value + _HOUR_MS) & 0xFFFFFFFF) - _HOUR_MS) * 1000
    elif unit == role.NTP:
        seconds = ((value >> 32) - _NTP_TO_UNIX_S) & 0xFFFFFFFF
        time_us = seconds * 1_000_000 + ((value & 0xFFFFFFFF) * 1_000_000 >> 32) if value else 0
    elif not 0 <= value < _MOST:
        return 0
    elif unit == role.BEFORE_EXPORT_US:
        time_us = data_set.export_us - value
    else:
        time_us = value * 1000 if unit == role.MILLISECONDS else min(value, 1 << 40) * 1_000_000
    return time_us if 0 < time_us < LATEST_TIME_US else 0


@parser
def _read_times(values: Array, held: int, data_set: Any, record: Any) -> None:
    uptime_ms = data_set.uptime_ms
    if uptime_ms == UNSTATED:
        # The header of IPFIX has no uptime. Until the time of boot is known, flows end when they are exported.
        boot_ms = _get_value(values, held, role.BOOT_MS, data_set.boot_ms)
        latest_ms = _get_value(values, held, role.END, _get_value(values, held, role.START, 0))
        uptime_ms = data_set.export_us // 1000 - boot_ms if boot_ms > 0 else latest_ms
    start_us = _read_time_us(values, held, role.START, data_set, uptime_ms)
    end_us = _read_time_us(values, held, role.END, data_set, uptime_ms)
    stated_us = min(max(0, _count(values, held, role.DURATION_MS)) * 1000, _YEAR_US)
    end_us = end_us or (start_us + stated_us if start_us else data_set.export_us)
    start_us = start_us or end_us - stated_us
    record.duration_us = end_us - start_us if 0 <= end_us - start_us <= _YEAR_US else 0
    record.start_us = min(max(0, end_us - record.duration_us + data_set.shift_us), LATEST_TIME_US)


@parser
def _read_flow(data: Array, values: Array, held: int, record: Any) -> bool:
    has_v4 = _has(held, role.SRC_V4) and _has(held, role.DST_V4)
    has_v6 = _has(held, role.SRC_V6) and _has(held, role.DST_V6)
    # A template may have both families, and leave one of them 0.
    if has_v4 and (not has_v6 or values[role.SRC_V4, 0] or values[role.DST_V4, 0]):
        record.src_high, record.src_low = 0, IPV4_PREFIX | values[role.SRC_V4, 0]
        record.dst_high, record.dst_low = 0, IPV4_PREFIX | values[role.DST_V4, 0]
    elif has_v6:
        src, dst = values[role.SRC_V6, 0], values[role.DST_V6, 0]
        record.src_high, record.src_low = number_at(data, src, 8), number_at(data, src + 8, 8)
        record.dst_high, record.dst_low = number_at(data, dst, 8), number_at(data, dst + 8, 8)
    else:
        return False
    record.src_port, record.dst_port = (
        _get_value(values, held, role.SRC_PORT, 0),
        _get_value(values, held, role.DST_PORT, 0),
    )
    record.protocol, record.link_bytes = _get_value(values, held, role.PROTOCOL, 0), 0
    record.fwd_packets, record.fwd_bytes = _count(values, held, role.PACKETS), _count(values, held, role.BYTES)
    record.bwd_packets, record.bwd_bytes = _count(values, held, role.BWD_PACKETS), _count(values, held, role.BWD_BYTES)
    record.fwd_tcp_flags = values[role.FLAGS, 0] & 255 if _has(held, role.FLAGS) else UNSTATED
    record.bwd_tcp_flags = values[role.BWD_FLAGS, 0] & 255 if _has(held, role.BWD_FLAGS) else UNSTATED
    # Without a field of its own, ICMP's type and code stand for the destination port.
    type_and_code = _get_value(values, held, role.ICMP_TYPE_AND_CODE, 0) or int64(record.dst_port)
    record.icmp_type = _get_value(values, held, role.ICMP_TYPE, type_and_code >> 8) & 255
    record.counts_payload = _has(held, role.BYTES) and values[role.BYTES, 1] == role.PAYLOAD
    # A firewall counts nothing for what it denied, which was one packet at least, and had no answer.
    if _get_value(values, held, role.FIREWALL_EVENT, 0) == _DENIED:
        record.fwd_packets, record.bwd_packets = max(record.fwd_packets, 1), 0
        if record.protocol == TCP and record.fwd_tcp_flags <= 0:
            record.fwd_tcp_flags = SYN
    return True


@routine
def read_data_sets(
    data: Array, sets: Array, fields: Array, samplers: Array, values: Array, packet: Array, records: Array
) -> tuple[int, int]:
    """Return the number of records written, and of those that held no IP packet. `packet` is room for one."""
    count = not_ip = 0
    for number in range(len(sets)):
        data_set = sets[number]
        at, template = data_set.at, fields[data_set.fields_at : data_set.fields_end]
        while data_set.end - at >= data_set.least_bytes:
            at, held = read_record(data, at, data_set.end, template, values)
            if at < 0:
                break
            record = records[count]
            is_ip = _read_flow(data, values, held, record)
            record.totals = _mark_totals(values, held) if is_ip else 0
            head, link = (role.FRAME, ETHERNET_LINK) if _has(held, role.FRAME) else (role.IP_FRAME, RAW_LINK)
            if not is_ip and _has(held, head):
                first, frame_bytes = values[head, 0], _get_value(values, held, role.FRAME_BYTES, 0) & 0xFFFF
                is_ip = read_frame(data, link, first, first + values[head, 1], frame_bytes, packet[0], record)
            if is_ip:
                _read_times(values, held, data_set, record)
                record.sampling, record.exporter = _find_rate(values, held, data_set, samplers), data_set.exporter
            count, not_ip = count + is_ip, not_ip + (not is_ip)
    return count, not_ip


@routine
def read_options(data: Array, at: int, end: int, fields: Array, values: Array, options: Array) -> int:
    """Fill `options` with a row of sampler or interface (or -1), rate and time of boot for each record of use."""
    count = 0
    while count < len(options):
        at, held = read_record(data, at, end, fields, values)
        if at < 0:
            break
        interface = _get_value(values, held, role.IN_INTERFACE, _get_value(values, held, role.OUT_INTERFACE, UNSTATED))
        options[count, 0] = _get_value(
            values, held, role.SAMPLER, interface + INTERFACES if interface > 0 else UNSTATED
        )
        options[count, 1], options[count, 2] = read_stated_rate(values, held), _count(values, held, role.BOOT_MS)
        count += options[count, 1] > 0 or options[count, 2] > 0
    return count
