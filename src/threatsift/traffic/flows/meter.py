"""The flow meter: packets in, finished flows out, in bounded memory."""

from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from threatsift._util.arrays import Array
from threatsift._util.kernels import draw_seed, make_hash_table
from threatsift.tables.records import make_nulls, to_frame, to_records
from threatsift.traffic import services
from threatsift.traffic.flows import flow_table
from threatsift.traffic.flows.flood_packets import leave_out_floods
from threatsift.traffic.flows.schema import ANNOTATIONS, SCHEMA
from threatsift.traffic.packets.schema import PACKET, SYN

# The table has room for this many flows, and for `_MOST_GROWTH` times as many if they are conversations.
MAX_FLOWS, _MOST_GROWTH = 1 << 18, 4
TCP_TIMEOUT_S, CLOSED_TIMEOUT_S, OTHER_TIMEOUT_S, ACTIVE_TIMEOUT_S = 600, 120, 120, 3600

_FRAME_FLOWS = 1 << 16
_SWEEP_EVERY_US = 10_000_000
_COUNTS = [f"{side}_{what}" for side in ("fwd", "bwd") for what in ("packets", "ip_bytes", "payload_bytes")]
_CODES = range(services.LOGIN + 1)
_SERVICES = np.array(
    [[services.combine_directions(forward, backward) for backward in _CODES] for forward in _CODES], "u1"
)


class FlowMeter:
    """Groups packets into two-way flows. The sender of a flow's first packet is its source."""

    def __init__(
        self,
        max_flows: int = MAX_FLOWS,
        active_timeout_s: int = ACTIVE_TIMEOUT_S,
        keep_lone_packets: bool = True,
        inside: Sequence[str] = (),
    ) -> None:
        """Without `keep_lone_packets`, the single packets of a flood are sampled once they overflow the table."""
        self._keep_lone_packets, self._inside = keep_lone_packets, inside
        timeouts_s = (TCP_TIMEOUT_S, CLOSED_TIMEOUT_S, OTHER_TIMEOUT_S, active_timeout_s)
        self._timeouts = np.array([tuple(seconds * 1_000_000 for seconds in timeouts_s)], flow_table.TIMEOUTS)
        self._largest_room = _MOST_GROWTH * max_flows
        self._flows = np.empty(max_flows, flow_table.FLOW)
        self._index = make_hash_table(max_flows, flow_table.SLOT)
        self._used = 0
        self._seed = draw_seed()
        self._swept_us = 0
        # The flows that were ended early, those of them that were conversations, and those not handed on.
        self.evicted = self.cut_conversations = self.flood_packets = 0

    def update(self, packets: Array) -> Iterator[pl.DataFrame]:
        """Add the packets to their flows, and yield the flows that ended meanwhile."""
        tags = np.empty(len(packets), np.uint32)
        flow_table.tag_packets(packets, self._seed, tags)
        done = 0
        while done < len(packets):
            taken, self._used = flow_table.assign_packets(
                packets[done:], tags[done:], self._flows, self._used, self._index, self._timeouts
            )
            done += taken
            now_us = int(packets[done - 1]["time_us"])
            yield from self._make_room(now_us) if self._used == len(self._flows) else self.advance(now_us)

    def advance(self, now_us: int) -> Iterator[pl.DataFrame]:
        """Yield the flows that have expired by this time, although no packet came."""
        ended = self._mark_expired(now_us) if abs(now_us - self._swept_us) > _SWEEP_EVERY_US else 0
        if ended:
            yield from self._retire(ended)

    def copy_open_flows(self) -> pl.DataFrame:
        return to_frame(self._flows[: self._used])

    def restore(self, open_flows: pl.DataFrame) -> Iterator[pl.DataFrame]:
        """Carry on from the `copy_open_flows` of an earlier run, and yield those that had already ended."""
        flows = to_records(open_flows, flow_table.FLOW)
        # Tags depend on the table's seed.
        tags = np.empty(len(flows), np.uint32)
        flow_table.tag_packets(to_records(open_flows, PACKET), self._seed, tags)
        flows["tag"] = tags
        while self._used + len(flows) >= len(self._flows):
            self._grow()
        self._flows[self._used : self._used + len(flows)] = flows
        self._used += len(flows)
        yield from self._retire(self._used)

    def finish(self) -> Iterator[pl.DataFrame]:
        """Yield all that is left."""
        left = self._flows[: self._used]
        left["ending"][left["ending"] == flow_table.OPEN] = flow_table.INPUT_ENDED
        if self.evicted:
            self._sample_floods()
        yield from self._retire(len(left))

    def _mark_expired(self, now_us: int) -> int:
        self._swept_us = now_us
        return flow_table.mark_expired(self._flows[: self._used], now_us, self._timeouts)

    def _make_room(self, now_us: int) -> Iterator[pl.DataFrame]:
        """Free half of the full table. If that would cut conversations, the table first grows as far as it may."""
        live, wanted = self._flows, (self._used + 1) // 2
        expired = ended = self._mark_expired(now_us)
        for worth in (flow_table.WORTHLESS, flow_table.UNANSWERED_OR_BRIEF):
            ended += flow_table.mark_evicted(live, wanted - ended, worth)
        is_crowded = ended < (wanted + 1) // 2
        if is_crowded and len(live) >= self._largest_room:
            cut = flow_table.mark_evicted(live, wanted - ended, flow_table.CONVERSATION)
            self.cut_conversations += cut
            ended += cut
        elif is_crowded:
            self._grow()
        if ended > expired:
            self.evicted += ended - expired
            self._sample_floods()
        yield from self._retire(ended)

    def _sample_floods(self) -> None:
        if not self._keep_lone_packets:
            self.flood_packets += leave_out_floods(self._flows[: self._used], self._inside)

    def _grow(self) -> None:
        """Double the table. The next `_retire` fills its index."""
        live, self._flows = self._flows[: self._used], np.empty(2 * len(self._flows), flow_table.FLOW)
        self._flows[: self._used] = live
        self._index = make_hash_table(len(self._flows), flow_table.SLOT)

    def _retire(self, most: int) -> Iterator[pl.DataFrame]:
        """Take the ended flows out of the table and yield them. There are at most `most`."""
        retired = np.empty(most, flow_table.FLOW)
        self._index.view(np.uint8).fill(0)
        self._used, count = flow_table.retire_flows(self._flows[: self._used], self._index, retired)
        for start in range(0, count, _FRAME_FLOWS):
            yield _convert_flows(retired[start : min(count, start + _FRAME_FLOWS)])


def _decide_services(flows: dict[str, pl.Series]) -> pl.Series:
    forward, backward = flows["fwd_service"].to_numpy(), flows["bwd_service"].to_numpy()
    if not forward.any() and not backward.any():
        return make_nulls(len(forward), pl.UInt8)
    codes = _SERVICES[forward, backward]
    # The middle of a stream looks like nothing, whatever it speaks.
    codes[(codes == services.UNKNOWN) & (flows["fwd_tcp_flags"].to_numpy() & SYN == 0)] = services.UNSEEN
    return pl.Series("service", codes).scatter(np.flatnonzero(codes == services.UNSEEN), None)


def _convert_flows(records: Array) -> pl.DataFrame:
    """Convert records to the flow schema without queries, which take a millisecond however few the flows."""
    flows = to_frame(records).to_dict()
    flows |= {name: make_nulls(len(records), dtype) for name, dtype in ANNOTATIONS.items()}
    flows["service"] = _decide_services(flows)
    flows["duration_us"] = pl.Series(flows["end_us"].to_numpy() - flows["start_us"].to_numpy())
    flows["idle_mean_us"] = pl.Series(flows["idle_us"].to_numpy() / flows["idle_gaps"].to_numpy().clip(1))
    flows |= {name: pl.Series(flows[name].to_numpy().astype(np.int64)) for name in _COUNTS}
    return pl.DataFrame({name: flows[name] for name in (*SCHEMA, "source")})
