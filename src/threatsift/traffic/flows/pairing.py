"""Joining the two one-way records that NetFlow and similar exporters write for one connection."""

import time

import numpy as np
import polars as pl

from threatsift._util.arrays import Array
from threatsift.traffic.flows.handshakes import mark_unfinished_handshakes
from threatsift.traffic.flows.roles import is_service_port
from threatsift.traffic.packets.schema import ACK, ICMP, ICMPV6, SYN, TCP, UDP

# The source port of a one-way record of pings, which puts it before the replies of the same second.
PING_PORT = 1
_LONGEST_WAIT_US = 5_000_000
_DIRECTED = ("packets", "ip_bytes", "payload_bytes", "tcp_flags")
# A record's partner is exported at about the same time, so only the latest records wait for one.
_MOST_WAITING, _LIVE_WAIT_US = 20_000, 1_000_000


class Pairer:
    """The one-way records that wait for their other direction. Each call returns the flows that are done."""

    def __init__(self) -> None:
        self.waiting = pl.DataFrame()
        self._waited_us, self._advanced = 0, (0, 0.0)

    def update(self, records: pl.DataFrame) -> pl.DataFrame:
        """Take in one-way records, and return the flows that are done."""
        records = _put_clients_first(records, pl.lit(True)).with_columns(since_us=pl.lit(None, pl.Int64))
        records = pl.concat([self.waiting, records], how="diagonal") if self.waiting.height else records
        flows = pair_directions(records.with_row_index("arrival"))
        is_recent = pl.col("arrival") >= max(0, records.height - _MOST_WAITING)
        waits = is_recent & (pl.col("bwd_packets").fill_null(0) == 0)
        self.waiting = flows.filter(waits).drop("arrival")
        return _complete_flows(flows.filter(~waits).drop("arrival", "since_us"))

    def advance(self, time_us: int) -> pl.DataFrame:
        """Return, as one-way flows, the records of a live input that have waited long enough."""
        # Records that all bear one time hold the clock still, so the time that really passes counts too.
        (earlier_us, earlier_at), self._advanced = self._advanced, (time_us, time.monotonic())
        passed_us = min(int((self._advanced[1] - earlier_at) * 1e6), _LIVE_WAIT_US // 4)
        self._waited_us += max(0, passed_us - abs(time_us - earlier_us))
        time_us += self._waited_us
        if self.waiting.is_empty():
            return self.waiting
        records = self.waiting.with_columns(pl.col("since_us").fill_null(time_us))
        is_due = (time_us - pl.col("since_us")).abs() >= _LIVE_WAIT_US
        self.waiting = records.filter(~is_due)
        return _complete_flows(records.filter(is_due).drop("since_us"))

    def finish(self) -> pl.DataFrame:
        """Return as flows the records that still wait for their other direction."""
        records, self.waiting = self.waiting, pl.DataFrame()
        return _complete_flows(records.drop("since_us")) if records.height else records


def keep_unpaired(records: pl.DataFrame) -> pl.DataFrame:
    """Turn records into flows of one direction."""
    return records.with_columns(_read_port("src"))


def _complete_flows(flows: pl.DataFrame) -> pl.DataFrame:
    # Times in whole seconds, as the clouds stamp them, need not show who spoke first.
    flows = _put_clients_first(flows, pl.col("start_us") % 1_000_000 == 0).with_columns(_read_port("src"))
    return flows.with_columns(mark_unfinished_handshakes(flows, is_ipv6=flows["src_high"] != 0))


def _put_clients_first(flows: pl.DataFrame, is_unsure: pl.Expr) -> pl.DataFrame:
    """Turn the two-way flows that begin with their server, as half of those that `nfdump -b` joins do."""
    opens, is_opened = ((pl.col(f"{side}_tcp_flags") & (SYN | ACK)).eq_missing(SYN) for side in ("fwd", "bwd"))
    from_service = is_service_port(pl.col("src_port"), pl.col("dst_port"), True)
    turned = is_unsure & (pl.col("bwd_packets") > 0) & pl.col("protocol").is_in([TCP, UDP])
    turned &= ~opens & (is_opened | from_service)
    if not flows.select(turned.any()).item():
        return flows
    pairs = [(f"src_{name}", f"dst_{name}") for name in ("high", "low", "port")]
    pairs += [(f"fwd_{name}", f"bwd_{name}") for name in _DIRECTED]
    return flows.with_columns(
        pl.when(turned).then(other).otherwise(name).alias(name) for pair in pairs for name, other in (pair, pair[::-1])
    )


def _read_port(side: str) -> pl.Expr:
    return pl.col(f"{side}_port") * ~pl.col("protocol").is_in([ICMP, ICMPV6])


def pair_directions(flows: pl.DataFrame) -> pl.DataFrame:
    """Fold each record into the opposite one that it answers. Records without a partner stay as they are."""
    source, destination = (
        pl.struct(high=f"{side}_high", low=f"{side}_low", port=_read_port(side)).hash() // 2 for side in ("src", "dst")
    )
    # Only these few columns are sorted, and the records keep their order.
    turns = flows.select(
        "protocol",
        "start_us",
        "src_port",
        conversation=source + destination,
        side=source < destination,
        end_us=pl.col("start_us") + pl.col("duration_us"),
        one_way=pl.col("bwd_packets").fill_null(0) == 0,
    )
    turns = _sort_into_turns(turns.with_row_index("position"))
    end, one_way = pl.col("end_us"), pl.col("one_way")
    answered = (
        (pl.col("conversation") == pl.col("conversation").shift(-1))
        & (pl.col("protocol") == pl.col("protocol").shift(-1))
        & (pl.col("side") != pl.col("side").shift(-1))
        & (pl.col("start_us").shift(-1) <= end + _LONGEST_WAIT_US)
        & one_way
        & one_way.shift(-1)
    ).fill_null(False)
    # In a run of records that alternate in direction, every second one opens a pair.
    is_answered, row = turns.select(answered).to_series().to_numpy(), np.arange(flows.height)
    run_start = np.maximum.accumulate(np.where(np.roll(is_answered, 1), 0, row))
    opens = np.flatnonzero(is_answered & ((row - run_start) & 1 == 0))
    if not len(opens):
        return flows
    positions, partners, is_kept = turns["position"].to_numpy(), np.full(flows.height, -1), np.ones(flows.height, bool)
    partners[positions[opens]], is_kept[positions[opens + 1]] = positions[opens + 1], False
    return _fold_answers(flows.filter(is_kept), flows, partners[is_kept])


def _fold_answers(kept: pl.DataFrame, records: pl.DataFrame, partners: Array) -> pl.DataFrame:
    """Give each of the kept records what its partner sent. `partners` has positions in `records`, or else -1."""
    answers = records[["start_us", "duration_us", *(f"fwd_{name}" for name in _DIRECTED)]][partners.clip(0)]
    answered_us = answers["start_us"] + answers["duration_us"] - kept["start_us"]
    columns = {f"bwd_{name}": answers[f"fwd_{name}"] for name in _DIRECTED}
    columns["duration_us"] = answered_us.zip_with(answered_us > kept["duration_us"], kept["duration_us"])
    is_paired = pl.Series(partners >= 0)
    return kept.with_columns(**{name: column.zip_with(is_paired, kept[name]) for name, column in columns.items()})


def _sort_into_turns(flows: pl.DataFrame) -> pl.DataFrame:
    """Sort each conversation. Within one second, the higher port is taken to speak first, and the sides in turn."""
    moment = ("conversation", "protocol", "start_us")
    flows = flows.sort(*moment, "src_port", "side", descending=[False, False, False, True, False])
    repeats = pl.all_horizontal(pl.col(name).eq_missing(pl.col(name).shift()) for name in (*moment, "side"))
    if not flows.select(repeats.any()).item():
        return flows
    row = pl.int_range(pl.len())
    return flows.sort(*moment, row - pl.when(~repeats).then(row).forward_fill(), maintain_order=True)
