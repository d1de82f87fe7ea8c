"""Floods in sampled traffic, which is judged over as many seconds as it takes to collect enough samples.

Each window is shrunk to a second, with its samples scaled to packets per second, and then meets the usual rules.
"""

from collections.abc import Iterator

import numpy as np
import polars as pl

from threatsift._util.times import SECOND_US
from threatsift.detectors.ddos import vectors
from threatsift.detectors.ddos.packets.history import LoadHistory
from threatsift.detectors.ddos.packets.judging import find_floods
from threatsift.detectors.ddos.packets.remembered import RememberedLoads
from threatsift.detectors.ddos.packets.rules import Limits
from threatsift.detectors.ddos.packets.source_sampling import hash_sources
from threatsift.detectors.ddos.sampled import excess
from threatsift.detectors.ddos.sampled.excess import FEWEST_SAMPLES, WEIGHED, ExcessFinder
from threatsift.traffic.addresses import are_within
from threatsift.traffic.flows.slices import FRAGMENT, NO_FLAGS_KNOWN
from threatsift.traffic.packets.schema import TCP, UDP

col = pl.col
MAX_SAMPLES = 1 << 19
_WINDOWS_S = (1, 4, 16, 64, 256, 1024)
_SUSTAINED_S = 64
_MOST_CHUNKS = 32
_KEPT_US = (_WINDOWS_S[-1] + 300) * SECOND_US
# A conversation that was sampled this often is a steady one.
_STREAM_SAMPLES = 3
_IS_FRAGMENT = col("kind") == FRAGMENT
_HOST = ("dst_high", "dst_low")
_VECTORS = {
    excess.SYN: vectors.SYN, excess.SYN_ACK: vectors.SYN_ACK, excess.BARE: vectors.ACK,
    excess.RST: vectors.RST, excess.ODD: vectors.ODD_TCP, excess.DATAGRAM: vectors.UDP,
    excess.ICMP: vectors.ICMP, excess.OTHER_IP: vectors.OTHER_IP,
}  # fmt: skip


class SampledTraffic:
    """Keeps samples, and judges them again as more arrive. Each is reported as part of a flood only once."""

    def __init__(self, limits: Limits, line: float, remembered: RememberedLoads | None) -> None:
        self._limits, self._line, self._remembered = limits, line, remembered
        self._parts: list[pl.DataFrame] = []
        # How many samples there are, and how many of them have not been judged yet.
        self.held = self.new = 0

    def add(self, samples: pl.DataFrame) -> None:
        """Add slices that have their `sampling` and their `exporter`."""
        self._extend(samples.drop("is_context").with_columns(**excess.SORTS, is_counted=False))

    def restore(self, rows: pl.DataFrame) -> None:
        """Take back the `list_rows` of an earlier run. The first release saved no source and no exporter."""
        lacking = {"source": pl.lit(0, pl.UInt32), "exporter": pl.lit(None, pl.String)}
        self._extend(rows.with_columns(**{name: value for name, value in lacking.items() if name not in rows}))

    def _extend(self, rows: pl.DataFrame) -> None:
        self._parts.append(rows)
        self.held += rows.height
        self.new += rows.height

    def list_rows(self) -> pl.DataFrame:
        """Return all the samples that are held, as `restore` takes them."""
        return pl.concat(self._parts, how="diagonal") if self._parts else pl.DataFrame()

    def list_unflooded(self) -> pl.DataFrame:
        """Return the samples outside floods. `in_slice` is their own count, and `packets` what they stand for."""
        packets = col("packets").cast(pl.Float64)
        return (
            self.list_rows()
            .filter(~col("is_counted"))
            .sort("first_us", maintain_order=True)
            .with_columns(in_slice=packets, packets=packets * col("sampling"))
        )

    def find_new_floods(self) -> Iterator[pl.DataFrame]:
        """Yield the samples that are newly found to be part of a flood, as rows of `judging.find_floods`."""
        if not self.new:
            return
        # The samples stay in the order in which they came, since sorting them all would take longer than weighing them.
        samples = self.list_rows()
        parties = samples.select(**_hash_parties())
        columns = {each.name: each.to_numpy(writable=True) for each in (*parties, *samples[WEIGHED])}
        times = columns["first_us"]
        order = np.argsort(times // SECOND_US, kind="stable")
        by_host = ExcessFinder(columns, "dst", "src", order)
        by_network = ExcessFinder(columns, "dst_network", "src_network", order)
        is_left = ~are_within(samples["dst_high"].to_numpy(), samples["dst_low"].to_numpy(), "224.0.0.0/3", "ff00::/8")
        for window_s in self._choose_windows(samples):
            on_host = by_host.find_shares(window_s * SECOND_US, is_left)
            shares = on_host + by_network.find_shares(window_s * SECOND_US, is_left & (on_host == 0))
            if not shares.any():
                continue
            hosts = samples.hstack(parties).with_row_index("position")
            suspects = hosts.with_columns(unsolicited_share=shares, on_host=on_host > 0).filter(shares > 0)
            rows = self._judge_window(suspects.sort("first_us", maintain_order=True), hosts, window_s)
            if rows.height:
                positions, is_counted = rows["position"].to_numpy(), samples["is_counted"].to_numpy().copy()
                yield rows.filter(~is_counted[positions])
                is_left[positions], is_counted[positions] = False, True
                samples = samples.with_columns(is_counted=is_counted)
        if np.ptp(times) > _KEPT_US:
            # Not the latest time, since some clocks are wrong.
            late = len(times) * 9 // 10
            samples = samples.filter(times >= np.partition(times, late)[late] - _KEPT_US)
        self._replace(samples)

    def trim(self) -> int:
        """Make room if the judged samples fill the table, and return how many went before their time.

        A flood's samples and the others have a share each, so that a large flood does not push out a slow one.
        """
        if self.held < MAX_SAMPLES:
            return 0
        samples = self.list_rows()
        times_us, is_counted = samples["first_us"].to_numpy(), samples["is_counted"].to_numpy()
        others, is_kept = np.flatnonzero(~is_counted), np.ones(samples.height, bool)
        for positions in (np.flatnonzero(is_counted), others):
            if (surplus := len(positions) - MAX_SAMPLES // 4) > 0:
                is_kept[positions[np.argpartition(times_us[positions], surplus)[:surplus]]] = False
        self._replace(samples.filter(is_kept))
        if surplus <= 0 or np.ptp(times_us[others]) >= self._compute_needed_s(samples) * SECOND_US:
            return 0
        return surplus

    def _replace(self, samples: pl.DataFrame) -> None:
        samples = samples.rechunk() if samples.n_chunks() > _MOST_CHUNKS else samples
        self._parts, self.held, self.new = [samples], samples.height, 0

    def _compute_needed_s(self, samples: pl.DataFrame) -> float:
        """Return how long the slowest flood takes to leave enough samples."""
        return FEWEST_SAMPLES * int(samples["sampling"].to_numpy().max()) / min(self._limits.packets_per_s.values())

    def _choose_windows(self, samples: pl.DataFrame) -> list[int]:
        """List the windows up to one in which the slowest flood leaves enough samples, or one that holds them all."""
        span_s = np.ptp(samples["first_us"].to_numpy()) / SECOND_US
        enough_s = min(self._compute_needed_s(samples), 2 * span_s + 1)
        return [window_s for window_s in _WINDOWS_S if window_s == 1 or window_s < 4 * enough_s]

    def _judge_window(self, suspects: pl.DataFrame, samples: pl.DataFrame, window_s: int) -> pl.DataFrame:
        suspects = _add_vectors(suspects, samples)
        if suspects.is_empty():
            return suspects
        per_s, second = col("sampling") / window_s, col("first_us") // (window_s * SECOND_US)
        received = samples.filter(col("dst").is_in(suspects["dst"].unique().implode()))
        load = col("packets") * per_s / ((col("last_us") - col("first_us")) / (window_s * SECOND_US)).clip(1)
        loads = received.group_by(*_HOST, second=second).agg(
            packets=load.sum().cast(pl.Float32), datagrams=load.filter(col("protocol") == UDP).sum().cast(pl.Float32)
        )
        history = LoadHistory(self._remembered, window_s)
        history.add(loads)
        suspects = suspects.with_columns(second=second).join(
            loads.select(*_HOST, "second", load="packets"), [*_HOST, "second"]
        )
        shrunk = suspects.with_columns(
            col("first_us", "last_us") // window_s,
            col("packets", "ip_bytes") * per_s * col("unsolicited_share"),
            began_us="first_us",
            ended_us="last_us",
            weight=1.0,
            two_way=False,
            sender=hash_sources(suspects["src_high"].to_numpy(), suspects["src_low"].to_numpy()),
        )
        rows = find_floods(
            shrunk, history, self._limits if window_s < _SUSTAINED_S else self._limits.lower_for_minutes()
        )
        return _restore_times(rows.filter(col("strength") >= self._line, col("on_host") | col("on_prefix")), window_s)


def _hash_parties() -> dict[str, pl.Expr]:
    columns = {}
    for side in ("src", "dst"):
        high, low = col(f"{side}_high"), col(f"{side}_low")
        columns[side] = high.hash() ^ low
        columns[f"{side}_network"] = pl.when(high == 0).then(low // 256).otherwise(high)
    return columns


def _hash_conversation(one: str, other: str) -> pl.Expr:
    return pl.struct(a=one, b=other, c=f"{one}_port", d=f"{other}_port", protocol="protocol").hash()


def _add_vectors(suspects: pl.DataFrame, samples: pl.DataFrame) -> pl.DataFrame:
    """Give each suspect its vector.

    Steady conversations are left out if they are TCP or were answered at any time, and are otherwise streams.
    """
    sent = samples.filter(col("src").is_in(suspects["dst"].unique().implode()), col("protocol") != TCP)
    is_answered = col("conversation").is_in(sent.select(_hash_conversation("dst", "src")).to_series().implode())
    sort, is_stream = col("received"), col("packets").sum().over("conversation") >= _STREAM_SAMPLES
    suspects = suspects.with_columns(conversation=_hash_conversation("src", "dst"))
    is_dns = sort == excess.DNS
    continues_dns = ((is_dns & ~_IS_FRAGMENT).sum() * 5 >= is_dns.sum()).over("dst")
    vector = (
        pl.when(is_stream & is_answered & (sort != excess.ICMP)).then(vectors.NONE)
        .when(is_stream & sort.is_in([excess.DATAGRAM, excess.SESSION])).then(vectors.UDP_STREAM)
        .when(is_stream & (sort == excess.BARE)).then(vectors.NONE)
        .when(_IS_FRAGMENT).then(pl.when(continues_dns).then(vectors.AMPLIFICATION + 53).otherwise(vectors.FRAGMENT))
        .when(col("kind") == NO_FLAGS_KNOWN).then(vectors.ODD_TCP)
        .otherwise(sort.replace_strict(_VECTORS, default=col("src_port").cast(pl.Int64) + vectors.AMPLIFICATION))
    )  # fmt: skip
    return suspects.with_columns(vector=vector.cast(pl.UInt32), samples="packets").filter(col("vector") > 0)


def _restore_times(rows: pl.DataFrame, window_s: int) -> pl.DataFrame:
    """Stretch shrunk rows back to real time. Each second that has a sample gets the mean rate of its window."""
    rows = rows.with_columns(
        col("packets", "ip_bytes") * window_s,
        first_us=pl.max_horizontal("began_us", col("first_us") * window_s),
        last_us=pl.min_horizontal("ended_us", (col("last_us") + 1) * window_s - 1),
        vector=pl.when(_IS_FRAGMENT).then(vectors.FRAGMENT).otherwise("vector"),
        window="second",
        target=pl.when("on_prefix").then("block").otherwise("dst"),
    ).with_columns(second=col("first_us") // SECOND_US)
    rates = col("rate", "byte_rate")
    factor = col("rate").sum().over("target", "window") / col("rate").sum().over("target", "second")
    return rows.with_columns(rates * factor)
