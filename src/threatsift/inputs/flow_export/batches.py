"""Flow export as batches of flows, from whatever brings its datagrams."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from threatsift._util.arrays import Array
from threatsift._util.phrases import format_count
from threatsift.inputs.counts import ReadCounts
from threatsift.records.batches import FlowBatch
from threatsift.tables.records import to_frame
from threatsift.traffic.addresses import is_within, make_address
from threatsift.traffic.flow_export.decoder import MALFORMED, NO_ROOM, NO_TEMPLATE, ExportDecoder
from threatsift.traffic.flows.pairing import PING_PORT
from threatsift.traffic.flows.schema import EXPORT, SCHEMA
from threatsift.traffic.packets.schema import ICMP, ICMPV6, TCP

FORMAT = "flow-export"
NOT_ALLOWED = "sender not named by --exporter"
_DAMAGE = {
    MALFORMED: "some datagrams are malformed",
    NO_TEMPLATE: "some data came without its template, and cannot be read",
    NO_ROOM: "there are too many exporters or templates to keep; name yours with --exporter",
}


class ExportFlows:
    """Decodes datagrams. Each flow, and each datagram or set that cannot be read, counts as one record."""

    def __init__(self, counts: ReadCounts, exporters: Sequence[str] = (), is_live: bool = False) -> None:
        self._counts, self._exporters = counts, exporters
        self._decoder = ExportDecoder(sets_clocks=is_live)
        self._notes: list[str] = []
        self._rows = 0

    def update(self, data: bytes, datagrams: Array, counts_frames: bool = False) -> FlowBatch | None:
        """Return the datagrams' flows. A sampled frame has its IP packet's size, or with `counts_frames` its own."""
        if self._exporters:
            senders = pl.DataFrame({f"sender_{half}": datagrams[half].copy() for half in ("high", "low")})
            is_allowed = senders.select(is_within("sender", *self._exporters)).to_series().to_numpy()
            self.skip(NOT_ALLOWED, int(np.count_nonzero(~is_allowed)))
            datagrams = datagrams[is_allowed]
        records, exporters = self._decoder.decode(data, datagrams)
        for reason, count in self._decoder.skipped.items():
            self.skip(reason, count)
        self._decoder.skipped.clear()
        self._counts.exporters = self._decoder.sum_health()
        self._update_notes(self._decoder.held_sets)
        if not len(records):
            return None
        if not counts_frames:
            records["fwd_bytes"] -= records["link_bytes"]
        flows = _convert_to_flows(records, exporters).with_row_index("#row", self._rows % (1 << 31) + 1)
        self._counts.records += len(records)
        self._rows += len(records)
        return FlowBatch(flows, is_one_way=True)

    def finish(self) -> None:
        """Count the data whose template never came, and report the export that was lost."""
        self.skip(NO_TEMPLATE, self._decoder.held_sets)
        self._update_notes(0)
        # A late datagram closes its gap, so gaps count as lost only at the end.
        if +self._decoder.lost:
            self._counts.note_damage("some of the export was lost on the way")

    def skip(self, reason: str, count: int, damage: str | None = None) -> None:
        """Count records that are not judged. Some reasons are damage, even if no `damage` is given."""
        self._counts.records += count
        self._counts.skip(reason, count, damage or _DAMAGE.get(reason))

    def _update_notes(self, held_sets: int) -> None:
        lost = " and ".join(format_count(count, unit) for unit, count in self._decoder.lost.items() if count)
        notes = [f"gaps in the sequence numbers: {lost} never came"] if lost else []
        if held_sets:
            notes.append(f"waiting for a template: {format_count(held_sets, 'data set')}")
        # A new dictionary, since another thread may be reporting the old one.
        kept = [note for note in self._counts.notes if note not in self._notes]
        self._counts.notes, self._notes = dict.fromkeys(kept + notes), notes


def _read_if_stated(name: str) -> pl.Expr:
    return pl.when(pl.col(name) >= 0).then(name)


def _build_columns() -> list[pl.Expr]:
    protocol, kind = pl.col("protocol"), pl.col("icmp_type")
    is_ping = ((protocol == ICMP) & (kind == 8)) | ((protocol == ICMPV6) & (kind == 128))
    is_one_way = (pl.col("bwd_packets") < 0) & (pl.col("bwd_bytes") <= 0)
    columns = {
        **{name: pl.col(name) for name in ("start_us", "duration_us", "dst_port", "protocol", "exporter")},
        **{f"{side}_{half}": pl.col(f"{side}_{half}") for side in ("src", "dst") for half in ("high", "low")},
        "src_port": pl.when(is_ping).then(PING_PORT).otherwise("src_port"),
        "fwd_packets": _read_if_stated("fwd_packets"),
        "fwd_ip_bytes": _read_if_stated("fwd_bytes"),
        "bwd_packets": pl.when(is_one_way).then(0).otherwise(_read_if_stated("bwd_packets")),
        "bwd_ip_bytes": pl.col("bwd_bytes").clip(0),
        "sampling": _read_if_stated("sampling"),
    }
    # Where only the payload is counted, each packet is given headers of the least size.
    header_bytes = pl.when(protocol == TCP).then(40).otherwise(28)
    for way in ("fwd", "bwd"):
        counted_bytes = columns[f"{way}_ip_bytes"]
        with_headers = counted_bytes + header_bytes * pl.col(f"{way}_packets").clip(0)
        columns[f"{way}_payload_bytes"] = pl.when("counts_payload").then(counted_bytes)
        columns[f"{way}_ip_bytes"] = pl.when("counts_payload").then(with_headers).otherwise(counted_bytes)
    for name in ("fwd_tcp_flags", "bwd_tcp_flags"):
        columns[name] = pl.when(protocol == TCP).then(_read_if_stated(name)).otherwise(0)
    return [columns.get(name, pl.lit(None)).cast(dtype).alias(name) for name, dtype in (SCHEMA | EXPORT).items()]


_COLUMNS = _build_columns()


def _convert_to_flows(records: Array, exporters: list[tuple[int, int]]) -> pl.DataFrame:
    names, frame = pl.Series([str(make_address(*halves)) for halves in exporters]), to_frame(records)
    return frame.with_columns(exporter=names.gather(frame["exporter"])).select(_COLUMNS)
