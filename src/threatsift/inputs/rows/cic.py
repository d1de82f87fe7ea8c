"""The columns of CICFlowMeter and Zeek's FlowMeter under all their spellings, and each meter's units."""

from dataclasses import dataclass, replace

import polars as pl

from threatsift.errors import InputError
from threatsift.inputs.tables.cells import Cells
from threatsift.records.needs import make_column_key
from threatsift.traffic.flows.flow_table import IDLE_GAP_US
from threatsift.traffic.packets.schema import SYN, TCP

SPELLINGS = {
    "protocol": "protocol",
    "duration": "flow_duration",
    "fwd_packets": "total_fwd_packets tot_fwd_pkts total_fwd_packet fwd_pkts_tot",
    "bwd_packets": "total_backward_packets tot_bwd_pkts total_bwd_packets bwd_pkts_tot",
    "packet_rate": "flow_packets_s flow_pkts_s flow_pkts_per_sec",
    "idle_mean": "idle_mean idle_avg",
    "gap_max": "flow_iat_max",
    "syn_flags": "syn_flag_count syn_flag_cnt flow_syn_flag_count",
    "psh_flags": "psh_flag_count psh_flag_cnt",
    "ack_flags": "ack_flag_count ack_flag_cnt",
    "only_2019": "inbound simillarhttp",
    **{
        f"{side}_bytes": f"total_length_of_{side}_packets totlen_{side}_pkts total_length_of_{side}_packet "
        f"{side}_packets_length_total {side}_pkts_payload_tot"
        for side in ("fwd", "bwd")
    },
    **{
        f"{side}_{statistic}": f"{side}_packet_length_{statistic} {side}_pkt_len_{statistic} "
        f"{side}_pkts_payload_{statistic}"
        for side in ("fwd", "bwd")
        for statistic in ("min", "max", "mean")
    },
}

TITLES = {
    "duration_us": "Flow Duration",
    "fwd_packets": "Total Fwd Packets",
    "bwd_packets": "Total Backward Packets",
    "gap_max_us": "Flow IAT Max",
    "idle_mean_us": "Idle Mean",
    "fwd_tcp_flags": "the SYN, PSH and ACK Flag Counts",
    **{f"{side.lower()}_payload_bytes": f"Total Length of {side} Packets" for side in ("Fwd", "Bwd")},
    **{
        f"{side.lower()}_payload_{statistic.lower()}_bytes": f"{side} Packet Length {statistic}"
        for side in ("Fwd", "Bwd")
        for statistic in ("Min", "Max")
    },
}
_COUNTS = ("_packets", "_bytes", "_min", "fwd_max", "bwd_max")
_SMALLEST_FRAME_BYTES = 42
# Fewer different durations than this may all be short, or round, by chance.
_FEWEST_DURATIONS = 20
_FLOW_TIMEOUT_MS = 120_000


@dataclass(frozen=True)
class Meter:
    """How one family of CICFlowMeter builds measures."""

    # The column that shows a SYN. The published data sets have their flags under the wrong headings.
    syn_role: str
    time_unit_us: float = 1
    # The Python port measures whole frames, and stores each flow's first packet twice.
    is_python_port: bool = False
    # For a copy in which only the duration was converted to another unit.
    gaps_in_us: bool = False


METERS = {
    "cic-2017": Meter("psh_flags"),
    "cic-2019": Meter("ack_flags"),
    "cic-corrected": Meter("syn_flags"),
    "cic-python": Meter("syn_flags", 1e6, is_python_port=True),
    "cic-python-us": Meter("syn_flags", is_python_port=True),
}
# Zeek's FlowMeter, as in RT-IoT2022, has column names of its own. Only its durations are in seconds.
_ZEEK_FLOWMETER = Meter("syn_flags", 1e6, gaps_in_us=True)


def identify_meter(cells: Cells, dialect: str | None) -> Meter:
    """Return the meter that wrote a table. CICFlowMeter's builds share their column names, so the values decide."""
    if "fwd_packets" in cells and make_column_key(cells.get_name("fwd_packets") or "") == make_column_key(
        "fwd_pkts_tot"
    ):
        return _ZEEK_FLOWMETER
    if dialect:
        return METERS[dialect]
    packets, duration = cells.read_number("fwd_packets", whole=True), cells.read_number("duration")
    if ((packets % 1 != 0) | (packets < 0)).any():
        raise InputError("its packet counts are not whole numbers: the table was scaled, and its units are lost")
    ticks_per_s = cells.read_number("packet_rate") * duration / (packets + cells.read_number("bwd_packets"))
    ticks_per_s = ticks_per_s.filter(duration > 0)
    in_seconds = ticks_per_s.lt(1000).sum() > ticks_per_s.count() / 2 or (duration % 1 != 0).any()
    smallest = cells.read_number("fwd_min").fill_null(cells.read_number("fwd_bytes") / packets)
    could_be_frames = smallest.filter(packets > 0).ge(_SMALLEST_FRAME_BYTES).all()
    # A copy may have had its times converted. The packet rate, which is always per second, shows to what.
    if not ticks_per_s.count() and not in_seconds and (unit_us := _infer_time_unit(cells)) != 1:
        return _identify_converted_meter(cells, unit_us)
    for unit_us in (1e-3, 1e3) if could_be_frames else (1e-3, 1e3, 1e6):
        if ticks_per_s.is_between(0.9e6 / unit_us, 1.1e6 / unit_us).sum() > ticks_per_s.count() / 2:
            return _identify_converted_meter(cells, unit_us)
    if in_seconds and could_be_frames:
        return METERS["cic-python"]
    if not in_seconds and not (could_be_frames and cells.get_name("fwd_packets") == "tot_fwd_pkts"):
        return METERS[_identify_java_build(cells)]
    # Nearly every TCP flow has an empty segment, which the Java tool measures as 0 or 6 bytes.
    if not in_seconds and (cells.read_number("protocol") == TCP).sum() >= 20:
        return METERS["cic-python-us"]
    raise InputError(f"its values do not show which CICFlowMeter wrote it; give --dialect {', '.join(METERS)}")


def _infer_time_unit(cells: Cells) -> float:
    """Return the microseconds in one unit of a table's durations, where no packet rate shows it.

    Meters count microseconds, end a flow after minutes, and take only a pause of seconds for idle time.
    """
    durations = cells.read_number("duration").unique()
    durations = durations.filter(durations > 0)
    is_short, is_round = (durations <= _FLOW_TIMEOUT_MS).all(), (durations % 1000 == 0).all()
    was_idle = cells.read_number("idle_mean").is_between(1, 1e9).any()
    if was_idle and (durations < 1e6).all():
        return 1e3 if (durations >= 1000).any() else 1e6
    if len(durations) < _FEWEST_DURATIONS or not (is_short or is_round):
        return 1
    if is_round and (durations >= 1e9).any():
        return 1e-3
    if was_idle:  # which as nanoseconds would have been less than a second
        return 1
    raise InputError(
        f"its durations may be microseconds or {'milliseconds' if is_short else 'nanoseconds'}: keep the column "
        f"Flow Packets/s, which shows the unit, or for microseconds give --dialect {_identify_java_build(cells)}"
    )


def _identify_converted_meter(cells: Cells, unit_us: float) -> Meter:
    """Return the meter of a copy whose durations were converted to this unit."""
    # The longest gap is a fair share of a flow's duration, and never a thousand times more or less.
    duration = cells.read_number("duration")
    share = (cells.read_number("gap_max") / duration).filter(duration > 0)
    gaps_in_us = share.is_between(0.01, 10).sum() < share.count() / 2
    return replace(METERS[_identify_java_build(cells)], time_unit_us=unit_us, gaps_in_us=gaps_in_us)


def _identify_java_build(cells: Cells) -> str:
    """Name the build of the Java CICFlowMeter that wrote a table.

    The old builds write one bit a flag, from the first packet, and one of 2019 never sets "PSH".
    """
    syn, psh, ack = (cells.read_number(role) for role in ("syn_flags", "psh_flags", "ack_flags"))
    if "only_2019" in cells:
        return "cic-2019"
    # In the old builds "SYN" holds another flag, which never comes without an ACK or data.
    bare_syn = (syn > 0) & (ack.fill_null(0) == 0) & (cells.read_number("fwd_bytes").fill_null(0) == 0)
    if (ack > 1).any() or (syn > 1).any() or bare_syn.sum() > len(cells) / 20:
        return "cic-corrected"
    return "cic-2017" if (psh > 0).any() or "psh_flags" not in cells else "cic-2019"


def read_measures(cells: Cells, meter: Meter) -> dict[str, pl.Series]:
    """Return a table's measures in the flow schema's names and units, derived where a column is missing."""
    values = {
        role: cells.read_number(role, role.endswith(_COUNTS))
        for role in SPELLINGS
        if role != "only_2019" and "flags" not in role
    }
    frame = pl.DataFrame(values).with_columns(pl.all().replace([float("inf"), float("-inf")], None))
    for side in ("fwd", "bwd"):
        packets, total, mean = (pl.col(f"{side}_{name}") for name in ("packets", "bytes", "mean"))
        frame = frame.with_columns(
            total.fill_null((mean * packets).round()),
            packets.fill_null((total / mean).round().fill_nan(None)),
        )
    is_timed = (pl.col("packet_rate") > 0) & (pl.col("duration") > 0)
    in_all = pl.when(is_timed).then(pl.col("packet_rate") * pl.col("duration") * meter.time_unit_us / 1e6).round()
    for side, other in (("bwd", "fwd"), ("fwd", "bwd")):
        packets = pl.col(f"{side}_packets").fill_null((in_all - pl.col(f"{other}_packets")).clip(0))
        total = pl.col(f"{side}_bytes").fill_null((pl.col(f"{side}_mean") * packets).round())
        frame = frame.with_columns(packets, total)
    both = pl.col("fwd_packets") + pl.col("bwd_packets")
    from_rate = pl.when(pl.col("packet_rate") > 0).then(both * 1e6 / pl.col("packet_rate"))
    gap_unit_us = 1 if meter.gaps_in_us else meter.time_unit_us
    columns = {
        "duration_us": (pl.col("duration") * meter.time_unit_us).fill_null(from_rate).clip(0),
        "gap_max_us": (pl.col("gap_max") * gap_unit_us).clip(0),
    }
    # Some builds leak timestamps into the idle time, and the port never measures it.
    idle = pl.col("idle_mean") * gap_unit_us
    sane_idle = (idle <= (pl.col("duration") * meter.time_unit_us).clip(0)) & (not meter.is_python_port)
    longest_idle = columns["gap_max_us"] * (columns["gap_max_us"] > IDLE_GAP_US)
    columns["idle_mean_us"] = pl.when(sane_idle).then(idle).otherwise(longest_idle)
    columns["fwd_tcp_flags"] = pl.lit(cells.read_number(meter.syn_role) > 0).cast(pl.UInt8) * SYN
    header = pl.when(pl.col("protocol") == TCP).then(54).otherwise(42) if meter.is_python_port else pl.lit(0)
    for side in ("fwd", "bwd"):
        packets, total = pl.col(f"{side}_packets"), pl.col(f"{side}_bytes")
        if meter.is_python_port and side == "fwd":
            first = pl.when(pl.col("protocol") == TCP).then("fwd_min").otherwise(total / packets)
            packets, total = (packets - 1).clip(1), pl.when(packets > 1).then(total - first).otherwise(total)
        columns[f"{side}_packets"] = packets
        columns[f"{side}_payload_bytes"] = (total - header * packets).clip(0)
        for statistic in ("min", "max"):
            columns[f"{side}_payload_{statistic}_bytes"] = (pl.col(f"{side}_{statistic}") - header).clip(0)
    return frame.select(**columns).to_dict()
