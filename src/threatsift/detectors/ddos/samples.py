"""Floods in sampled traffic, which is judged over as many seconds as it takes to collect enough samples.

Each window is shrunk to a second, with its samples scaled to packets per second, and then meets the usual rules.
"""

from collections.abc import Iterator

import polars as pl

from threatsift._util.arrays import Array
from threatsift.detectors.ddos import imbalance, vectors
from threatsift.detectors.ddos.history import History
from threatsift.detectors.ddos.imbalance import FEWEST_SAMPLES, Ledger
from threatsift.detectors.ddos.judging import flooding
from threatsift.detectors.ddos.rules import Limits
from threatsift.detectors.ddos.solicitation import SECOND_US
from threatsift.detectors.ddos.thinning import source_hashes
from threatsift.traffic.addresses import within
from threatsift.traffic.flows.slices import FRAGMENT, NO_FLAGS_KNOWN
from threatsift.traffic.packets.schema import TCP
from threatsift.traffic.records import to_frame

col = pl.col
MAX_SAMPLES = 1 << 19
_WINDOWS_S = (1, 4, 16, 64, 256, 1024)
_SUSTAINED_S = 64
_KEPT_US = (_WINDOWS_S[-1] + 300) * SECOND_US
# A conversation that was sampled this often is a steady one.
_STREAM_SAMPLES = 3
_IS_FRAGMENT = col("kind") == FRAGMENT
_HOST = ("dst_high", "dst_low")
_VECTORS = {
    imbalance.SYN: vectors.SYN, imbalance.SYN_ACK: vectors.SYN_ACK, imbalance.BARE: vectors.ACK,
    imbalance.RST: vectors.RST, imbalance.ODD: vectors.ODD_TCP, imbalance.DATAGRAM: vectors.UDP,
    imbalance.ICMP: vectors.ICMP, imbalance.OTHER_IP: vectors.OTHER_IP,
}  # fmt: skip


class Samples:
    """Samples are kept and judged again as more arrive. Each is reported as part of a flood only once."""

    def __init__(self, limits: Limits, line: float) -> None:
        self._limits, self._line = limits, line
        self._parts: list[pl.DataFrame] = []
        self.held = self.new = 0

    def add(self, slices: Array, sampling: int) -> None:
        rows = to_frame(slices).drop("is_context")
        self.extend(rows.with_columns(**imbalance.SORTS, sampling=pl.lit(sampling, pl.UInt32), is_counted=False))

    def extend(self, rows: pl.DataFrame) -> None:
        self._parts.append(rows)
        self.held += rows.height
        self.new += rows.height

    def rows(self) -> pl.DataFrame:
        return pl.concat(self._parts) if self._parts else pl.DataFrame()

    def unflooded(self) -> pl.DataFrame:
        """The samples outside floods. `in_slice` is their own count, and `packets` what they stand for."""
        packets = col("packets").cast(pl.Float64)
        return self.rows().filter(~col("is_counted")).with_columns(in_slice=packets, packets=packets * col("sampling"))

    def floods(self) -> Iterator[pl.DataFrame]:
        """Rows as `judging.flooding` gives them, of the samples that are newly found to be part of a flood."""
        if not self.new:
            return
        samples = self.rows().sort("first_us")
        hosts = samples.with_columns(**_parties()).with_row_index("position")
        by_host, by_network = Ledger(hosts, "dst", "src"), Ledger(hosts, "dst_network", "src_network")
        is_left = ~samples.select(within("dst", "224.0.0.0/3", "ff00::/8")).to_series().to_numpy()
        is_counted = samples["is_counted"].to_numpy().copy()
        for window_s in self._windows(samples):
            on_host = by_host.excess(window_s * SECOND_US, is_left)
            shares = on_host + by_network.excess(window_s * SECOND_US, is_left & (on_host == 0))
            if not shares.any():
                continue
            suspects = hosts.with_columns(unsolicited_share=shares, on_host=on_host > 0).filter(shares > 0)
            rows = self._flooding(suspects, hosts, window_s)
            if rows.height:
                positions = rows["position"].to_numpy()
                yield rows.filter(~is_counted[positions])
                is_left[positions], is_counted[positions] = False, True
        self._keep(samples.with_columns(is_counted=is_counted))

    def _windows(self, samples: pl.DataFrame) -> list[int]:
        """Up to one in which the slowest flood leaves enough samples, or one that holds all that there are."""
        enough_s = FEWEST_SAMPLES * int(samples["sampling"].to_numpy().max()) / min(self._limits.packets_per_s.values())
        enough_s = min(enough_s, 2 * (samples["first_us"][-1] - samples["first_us"][0]) / SECOND_US + 1)
        return [window_s for window_s in _WINDOWS_S if window_s == 1 or window_s < 4 * enough_s]

    def _flooding(self, suspects: pl.DataFrame, samples: pl.DataFrame, window_s: int) -> pl.DataFrame:
        suspects = _with_vectors(suspects, samples)
        if suspects.is_empty():
            return suspects
        per_s, second = col("sampling") / window_s, col("first_us") // (window_s * SECOND_US)
        received = samples.filter(col("dst").is_in(suspects["dst"].unique().implode()))
        load = col("packets") * per_s / ((col("last_us") - col("first_us")) / (window_s * SECOND_US)).clip(1)
        loads = received.group_by(*_HOST, second=second).agg(packets=load.sum().cast(pl.Float32))
        history = History()
        history.add(loads)
        suspects = suspects.with_columns(second=second).join(loads.rename({"packets": "load"}), [*_HOST, "second"])
        shrunk = suspects.with_columns(
            col("first_us", "last_us") // window_s,
            col("packets", "ip_bytes") * per_s * col("unsolicited_share"),
            began_us="first_us",
            ended_us="last_us",
            weight=1.0,
            two_way=False,
            source=source_hashes(suspects["src_high"].to_numpy(), suspects["src_low"].to_numpy()),
        )
        rows = flooding(shrunk, history, self._limits if window_s < _SUSTAINED_S else self._limits.sustained())
        return _stretched(rows.filter(col("strength") >= self._line, col("on_host") | col("on_prefix")), window_s)

    def _keep(self, samples: pl.DataFrame) -> None:
        # Not the latest time, since some clocks are wrong.
        times = samples["first_us"]
        samples = samples.slice(times.search_sorted(times[len(times) * 9 // 10] - _KEPT_US))
        samples = samples.tail(MAX_SAMPLES // 4) if samples.height >= MAX_SAMPLES else samples
        self._parts, self.held, self.new = [samples], samples.height, 0


def _parties() -> dict[str, pl.Expr]:
    columns = {}
    for side in ("src", "dst"):
        high, low = col(f"{side}_high"), col(f"{side}_low")
        columns[side] = high.hash() ^ low
        columns[f"{side}_network"] = pl.when(high == 0).then(low // 256).otherwise(high)
    return columns


def _conversation(one: str, other: str) -> pl.Expr:
    return pl.struct(a=one, b=other, c=f"{one}_port", d=f"{other}_port", protocol="protocol").hash()


def _with_vectors(suspects: pl.DataFrame, samples: pl.DataFrame) -> pl.DataFrame:
    """Steady conversations are left out if they are TCP or were answered at any time, and are otherwise streams."""
    sent = samples.filter(col("src").is_in(suspects["dst"].unique().implode()), col("protocol") != TCP)
    is_answered = col("conversation").is_in(sent.select(_conversation("dst", "src")).to_series().implode())
    sort, is_stream = col("received"), col("packets").sum().over("conversation") >= _STREAM_SAMPLES
    suspects = suspects.with_columns(conversation=_conversation("src", "dst"))
    is_dns = sort == imbalance.DNS
    continues_dns = ((is_dns & ~_IS_FRAGMENT).sum() * 5 >= is_dns.sum()).over("dst")
    vector = (
        pl.when(is_stream & is_answered & (sort != imbalance.ICMP)).then(vectors.NONE)
        .when(is_stream & sort.is_in([imbalance.DATAGRAM, imbalance.SESSION])).then(vectors.UDP_STREAM)
        .when(is_stream & (sort == imbalance.BARE)).then(vectors.NONE)
        .when(_IS_FRAGMENT).then(pl.when(continues_dns).then(vectors.AMPLIFICATION + 53).otherwise(vectors.FRAGMENT))
        .when(col("kind") == NO_FLAGS_KNOWN).then(vectors.ODD_TCP)
        .otherwise(sort.replace_strict(_VECTORS, default=col("src_port").cast(pl.Int64) + vectors.AMPLIFICATION))
    )  # fmt: skip
    return suspects.with_columns(vector=vector.cast(pl.UInt32), samples="packets").filter(col("vector") > 0)


def _stretched(rows: pl.DataFrame, window_s: int) -> pl.DataFrame:
    """Back in real time. Each second that has a sample gets the mean rate of its window."""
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
