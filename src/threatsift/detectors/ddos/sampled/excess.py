"""Finding the samples that their receiver's other traffic does not account for.

At 1:1000 the answer to a sampled packet is almost never sampled too. What sampling keeps is the mix: real
connections bring several ACKs for each SYN, and real replies come with about as many requests.
"""

from collections.abc import Mapping
from functools import partial

import numpy as np
import polars as pl

from threatsift._util.arrays import Array
from threatsift._util.kernels import kernel, step
from threatsift.detectors.ddos import vectors
from threatsift.tables.factorize import Numbering
from threatsift.traffic.flows import slices
from threatsift.traffic.packets.schema import TCP, UDP

col = pl.col
# The sorts of packet. `DATA` is the only one that is never a flood. Fragments go with `DNS`, whose large
# replies are most of them, so that the two make up the samples that are needed together.
SYN, SYN_ACK, BARE, RST, ODD, DATAGRAM, DNS, SESSION, SERVICE, ICMP, OTHER_IP, DATA = range(12)
# How many packets of each sort one packet accounts for at its receiver, and at its sender.
_AT_RECEIVER: dict[int, dict[int, float]] = {
    BARE: {SYN: 1 / 3, SYN_ACK: 0.5, RST: 1},
    DATA: {SYN: 1 / 3, SYN_ACK: 0.5, RST: 1, BARE: 100, ODD: 1},
}
_AT_SENDER: dict[int, dict[int, float]] = {
    SYN: {SYN_ACK: 1, RST: 1, ICMP: 1},
    BARE: {BARE: 20, RST: 1},
    DATA: {BARE: 20, RST: 1},
    DATAGRAM: {DATAGRAM: 4, ICMP: 1},
    DNS: {DNS: 1.5, DATAGRAM: 1.5, ICMP: 1},
    SESSION: {SESSION: 20, DATAGRAM: 4, ICMP: 1, DNS: 1},
    SERVICE: {SERVICE: 1.5, DATAGRAM: 1.5, ICMP: 1},
    ICMP: {ICMP: 0.5},
    OTHER_IP: {OTHER_IP: 20},
}
_LARGEST_BARE_BYTES = {4: 60, 6: 80}
# The excess must be this many standard deviations of the sampling noise, which takes 32 samples or more.
_DEVIATIONS = 4
FEWEST_SAMPLES = 2 * _DEVIATIONS**2


def _build_matrix(accounts: dict[int, dict[int, float]]) -> Array:
    return np.array([[accounts.get(sort, {}).get(other, 0) for other in range(DATA)] for sort in range(DATA + 1)])


_RECEIVED, _SENT = _build_matrix(_AT_RECEIVER), _build_matrix(_AT_SENDER)


def _classify_packet(service_port: pl.Expr, is_service: pl.Expr) -> pl.Expr:
    kind = col("kind")
    largest_bare = pl.when(col("dst_high") == 0).then(_LARGEST_BARE_BYTES[4]).otherwise(_LARGEST_BARE_BYTES[6])
    return (
        pl.when(kind == slices.OPENS).then(SYN)
        .when(kind == slices.ACCEPTS).then(SYN_ACK)
        .when(kind == slices.RESETS).then(RST)
        .when(kind == slices.ODD_FLAGS).then(ODD)
        .when(kind == slices.FRAGMENT).then(DNS)
        .when(kind & (slices.PING | slices.ICMP_ANSWER) > 0).then(ICMP)
        .when(col("protocol") == TCP).then(pl.when(col("largest_bytes") <= largest_bare).then(BARE).otherwise(DATA))
        .when(col("protocol") != UDP).then(OTHER_IP)
        .when(~is_service).then(DATAGRAM)
        .when(service_port == 53).then(DNS)
        .when(service_port.is_in(vectors.SESSION_PORTS)).then(SESSION)
        .otherwise(SERVICE)
        .cast(pl.UInt8)
    )  # fmt: skip


# NTP, SIP and IKE clients send their requests from the service's own port.
_IS_REQUEST = (col("src_port") == col("dst_port")) & (col("largest_bytes") < 400)
# A datagram is sorted by the service that sent it, and for its sender by the service that it asks.
SORTS = {
    "received": _classify_packet(col("src_port"), col("src_port").is_in(list(vectors.SERVICES)) & ~_IS_REQUEST),
    "sent": _classify_packet(col("dst_port"), col("dst_port").is_in(list(vectors.SERVICES))),
}
WEIGHED = ("first_us", *SORTS, "packets", "sampling")
# What is summed for each party and sort.
_SEEN, _VARIANCE, _SENT_PACKETS = range(3)


class ExcessFinder:
    """Sets what each party received against its other traffic.

    `receiver` and `sender` name columns with hashes of addresses or of networks, and `order` sorts the samples by their
    second.
    """

    def __init__(self, samples: Mapping[str, Array], receiver: str, sender: str, order: Array) -> None:
        # No party with fewer samples that could be of a flood can have an excess.
        doubtful = np.flatnonzero(samples["received"] != DATA)
        keys = samples[receiver].take(doubtful)
        parties = Numbering(keys)
        is_busy = parties.sum_values(samples["packets"].take(doubtful)) >= FEWEST_SAMPLES
        busy = Numbering(keys[parties.firsts[is_busy]], is_sparse=True)
        self._count = len(busy)
        if self._count:
            receivers, senders = busy.find(samples[receiver]), busy.find(samples[sender])
            times, received, sent, packets, rates = (samples[name] for name in WEIGHED)
            self._weigh = partial(_weigh, order, receivers, senders, times, received, sent, packets, rates)

    def find_shares(self, window_us: int, is_unexplained: Array) -> Array:
        """Return, for each sample, the share of its sort in its window that nothing accounts for.

        It is 0 if that excess could be chance.
        """
        shares = np.zeros(len(is_unexplained), np.float32)
        if self._count:
            totals = np.zeros((self._count, 3, DATA + 1), np.float32)
            self._weigh(is_unexplained, window_us, _RECEIVED, _SENT, totals, shares)
        return shares


@kernel
def _weigh(
    order: Array, receivers: Array, senders: Array, times: Array, received: Array, sent: Array, packets: Array,
    rates: Array, is_unexplained: Array, window_us: int, at_receiver: Array, at_sender: Array, totals: Array,
    shares: Array,
) -> None:  # fmt: skip
    """Fill `shares` window by window."""
    start = 0
    while start < len(order):
        end, end_us = start, (times[order[start]] // window_us + 1) * window_us
        while end < len(order) and times[order[end]] < end_us:
            number = order[end]
            scaled = float(packets[number]) * rates[number]
            if receivers[number] >= 0 and is_unexplained[number]:
                totals[receivers[number], _SEEN, received[number]] += scaled
                totals[receivers[number], _VARIANCE, received[number]] += scaled * rates[number]
            if senders[number] >= 0:
                totals[senders[number], _SENT_PACKETS, sent[number]] += scaled
            end += 1
        # Whichever are fewer, the parties or the samples, are gone through.
        if len(totals) * DATA < end - start:
            has_excess = False
            for party in range(len(totals)):
                for sort in range(DATA):
                    has_excess |= _find_share(totals, party, sort, at_receiver, at_sender) > 0
        else:
            has_excess = True
        for number in order[start : end if has_excess else start]:
            if receivers[number] >= 0 and received[number] != DATA and is_unexplained[number]:
                shares[number] = _find_share(totals, receivers[number], received[number], at_receiver, at_sender)
        if len(totals) < end - start:
            totals[:] = 0
        else:
            for number in order[start:end]:
                if receivers[number] >= 0:
                    totals[receivers[number], _SEEN, received[number]] = 0
                    totals[receivers[number], _VARIANCE, received[number]] = 0
                if senders[number] >= 0:
                    totals[senders[number], _SENT_PACKETS, sent[number]] = 0
        start = end


@step
def _find_share(totals: Array, party: int, sort: int, at_receiver: Array, at_sender: Array) -> float:
    seen, noise = totals[party, _SEEN, sort], 2 * _DEVIATIONS**2 * totals[party, _VARIANCE, sort]
    if not seen or seen * seen < noise:
        return 0.0
    excess = float(seen)
    for other in range(DATA + 1):
        excess -= totals[party, _SEEN, other] * at_receiver[other, sort]
        excess -= totals[party, _SENT_PACKETS, other] * at_sender[other, sort]
    return float(excess / seen) if excess > 0 and excess * excess >= noise else 0.0
