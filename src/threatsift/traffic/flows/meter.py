"""The flow meter: packets in, finished flows out, in bounded memory."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from threatsift._util.arrays import Array
from threatsift._util.kernels import empty_table, random_seed
from threatsift.traffic import services
from threatsift.traffic.flows import flow_table
from threatsift.traffic.flows.schema import ANNOTATIONS, SCHEMA
from threatsift.traffic.packets.schema import PACKET, SYN
from threatsift.traffic.records import to_frame, to_records

MAX_FLOWS = 1 << 18
TCP_TIMEOUT_S, CLOSED_TIMEOUT_S, OTHER_TIMEOUT_S, ACTIVE_TIMEOUT_S = 600, 120, 120, 3600

_FRAME_FLOWS = 1 << 16
_SWEEP_EVERY_US = 10_000_000
_COUNTS = [f"{side}_{what}" for side in ("fwd", "bwd") for what in ("packets", "ip_bytes", "payload_bytes")]
_CODES = range(services.LOGIN + 1)
_SERVICES = np.array([[services.of_directions(forward, backward) for backward in _CODES] for forward in _CODES], "u1")


class FlowMeter:
    """Groups packets into two-way flows. The sender of a flow's first packet is its source."""

    def __init__(
        self, max_flows: int = MAX_FLOWS, active_timeout_s: int = ACTIVE_TIMEOUT_S, keep_lone_packets: bool = True
    ) -> None:
        """Without `keep_lone_packets`, flows of one packet are dropped once the table has overflowed."""
        self._keep_lone_packets = keep_lone_packets
        timeouts_s = (TCP_TIMEOUT_S, CLOSED_TIMEOUT_S, OTHER_TIMEOUT_S, active_timeout_s)
        self._timeouts = np.array([tuple(seconds * 1_000_000 for seconds in timeouts_s)], flow_table.TIMEOUTS)
        self._flows = np.empty(max_flows, flow_table.FLOW)
        self._index = empty_table(max_flows, flow_table.SLOT)
        self._used = 0
        self._seed = random_seed()
        self._swept_us = 0
        self.evicted = 0

    def update(self, packets: Array) -> Iterator[pl.DataFrame]:
        """Book the packets, and yield the flows that ended meanwhile."""
        tags = np.empty(len(packets), np.uint32)
        flow_table.tag_packets(packets, self._seed, tags)
        done = 0
        while done < len(packets):
            booked, self._used = flow_table.book_packets(
                packets[done:], tags[done:], self._flows, self._used, self._index, self._timeouts
            )
            done += booked
            now_us = int(packets[done - 1]["time_us"])
            if self._used == len(self._flows):
                yield from self._sweep(now_us, at_least=(self._used + 1) // 2)
            elif abs(now_us - self._swept_us) > _SWEEP_EVERY_US:
                yield from self._sweep(now_us)

    def advance(self, now_us: int) -> Iterator[pl.DataFrame]:
        """Yield the flows that have expired by this time, although no packet came."""
        if abs(now_us - self._swept_us) > _SWEEP_EVERY_US:
            yield from self._sweep(now_us)

    def open_flows(self) -> pl.DataFrame:
        return to_frame(self._flows[: self._used])

    def resume(self, open_flows: pl.DataFrame) -> Iterator[pl.DataFrame]:
        """Go on with another meter's `open_flows`. If there is no room, this one's flows end first."""
        if self._used + open_flows.height > len(self._flows):
            yield from self.finish()
        flows = to_records(open_flows, flow_table.FLOW)
        # Tags depend on the table's seed.
        tags = np.empty(len(flows), np.uint32)
        flow_table.tag_packets(to_records(open_flows, PACKET), self._seed, tags)
        flows["tag"] = tags
        self._flows[self._used : self._used + len(flows)] = flows
        self._used += len(flows)
        yield from self._reindex(int(np.count_nonzero(self._flows["ending"][: self._used] != flow_table.OPEN)))

    def finish(self) -> Iterator[pl.DataFrame]:
        """Yield all that is left."""
        left = self._flows[: self._used]
        left["ending"][left["ending"] == flow_table.OPEN] = flow_table.INPUT_ENDED
        yield from self._retire(len(left), self._keep_lone_packets or not self.evicted)

    def _sweep(self, now_us: int, at_least: int = 0) -> Iterator[pl.DataFrame]:
        self._swept_us = now_us
        live = self._flows[: self._used]
        ended = flow_table.mark_expired(live, now_us, self._timeouts)
        evicted = flow_table.mark_evicted(live, max(0, at_least - ended))
        self.evicted += evicted
        yield from self._retire(ended + evicted, self._keep_lone_packets or not evicted)

    def _retire(self, count: int, keep_lone_packets: bool = True) -> Iterator[pl.DataFrame]:
        if count:
            yield from self._reindex(count, keep_lone_packets)

    def _reindex(self, ended: int, keep_lone_packets: bool = True) -> Iterator[pl.DataFrame]:
        retired = np.empty(ended, flow_table.FLOW)
        self._index.view(np.uint8).fill(0)
        live = self._flows[: self._used]
        self._used, count = flow_table.retire_flows(live, self._index, retired, keep_lone_packets)
        for start in range(0, count, _FRAME_FLOWS):
            yield _in_schema(retired[start : min(count, start + _FRAME_FLOWS)])


def _services(flows: dict[str, pl.Series]) -> pl.Series:
    forward, backward = flows["fwd_service"].to_numpy(), flows["bwd_service"].to_numpy()
    if not forward.any() and not backward.any():
        return pl.Series("service", dtype=pl.UInt8).clear(len(forward))
    codes = _SERVICES[forward, backward]
    # The middle of a stream looks like nothing, whatever it speaks.
    codes[(codes == services.UNKNOWN) & (flows["fwd_tcp_flags"].to_numpy() & SYN == 0)] = services.UNSEEN
    return pl.Series("service", codes).scatter(np.flatnonzero(codes == services.UNSEEN), None)


def _in_schema(records: Array) -> pl.DataFrame:
    """Without queries, which take a millisecond each however few the flows."""
    flows = to_frame(records).to_dict()
    flows |= pl.DataFrame(schema=ANNOTATIONS).clear(len(records)).to_dict()
    flows["service"] = _services(flows)
    flows["duration_us"] = pl.Series(flows["end_us"].to_numpy() - flows["start_us"].to_numpy())
    flows["idle_mean_us"] = pl.Series(flows["idle_us"].to_numpy() / flows["idle_gaps"].to_numpy().clip(1))
    flows |= {name: pl.Series(flows[name].to_numpy().astype(np.int64)) for name in _COUNTS}
    return pl.DataFrame({name: flows[name] for name in SCHEMA})
