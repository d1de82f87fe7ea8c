"""When a second of unsolicited traffic is a flood.

The expressions work on groups: one vector arriving at one target in one second. A group's strength
is its rate over the rate that such traffic needs, so 1 is the line at the shipped threshold.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import polars as pl

from threatsift.detectors.ddos import vectors
from threatsift.records.thresholds import Threshold

# Weaker groups are dropped. Those between this and 1 extend an incident, but cannot start one.
LEAST_STRENGTH = 0.25
FEW_SOURCES, MANY_SOURCES = 5, 20

_VECTOR, _RATE, _SIZE, _SOURCES = (pl.col(name) for name in ("vector", "rate", "mean_bytes", "sources"))
_IS_AMPLIFICATION = _VECTOR >= vectors.AMPLIFICATION
_IS_TCP = _VECTOR.is_between(vectors.SYN, vectors.ODD_TCP)
_ONE_PORT = pl.col("dst_port_share") >= 0.8
_ONE_SIZE = pl.col("size_share") >= 0.8
_FEW = _SOURCES < FEW_SOURCES
# Nothing that the target sent was seen, as in a capture of the inbound direction.
_ONE_WAY = ~pl.col("two_way")
_IS_SAMPLED = pl.col("samples").is_not_null()
_FEWEST_SAMPLES = 16
_TO_COLLECTOR = _ONE_PORT & pl.col("dst_port").is_in(vectors.COLLECTOR_PORTS)
_SERVER_PORTS = sorted({*vectors.REQUEST_PORTS, *vectors.COLLECTOR_PORTS} - {*vectors.SESSION_PORTS})
# A query is a name and a few options.
_LARGEST_QUERY_BYTES = pl.when(pl.col("dst_port") == 53).then(180).otherwise(300)


@dataclass(frozen=True)
class Limits:
    """The model's parameters: packets per second by vector, and factors on them."""

    packets_per_s: dict[str, float]
    small_reply_factor: float
    few_sources_factor: float
    prefix_packets_per_s_per_address: float
    surge_factor: float
    surge_packets_per_s: float
    # These are the operator's, and no part of a model.
    thresholds: tuple[Threshold, ...] = ()

    @property
    def least_packets_per_s(self) -> float:
        return LEAST_STRENGTH * min(self.packets_per_s.values())

    def lower_for_minutes(self) -> "Limits":
        """Return the limits for a mean over minutes, which hides the bursts in which reflectors answer."""
        rates = self.packets_per_s | {"amplification": self.packets_per_s["amplification"] / 2}
        return replace(self, packets_per_s=rates, small_reply_factor=2 * self.small_reply_factor)

    def get_vector_rate(self) -> pl.Expr:
        """Give the rate that a vector needs before anything else is known about the group."""
        by_vector = {
            code: self.packets_per_s[vectors.spell_name(code)] for code in range(vectors.SYN, vectors.OTHER_IP + 1)
        }
        by_vector[vectors.UDP_STREAM] = self.packets_per_s["udp-stream"]
        return _VECTOR.replace_strict(by_vector, default=self.packets_per_s["amplification"], return_dtype=pl.Float64)

    def compute_needed_rate(self, on_prefix: bool) -> pl.Expr:
        """Return the packets a second that make each group a flood, on one address or on a prefix."""
        rate = self.get_vector_rate()
        in_session = (_VECTOR - vectors.AMPLIFICATION).is_in(vectors.SESSION_PORTS)
        rate = (
            pl.when(_IS_AMPLIFICATION & ((_SIZE < 400) | in_session))
            .then(rate * self.small_reply_factor)
            .otherwise(rate)
        )
        if not on_prefix:
            return rate
        # Scanners send every routed address a trickle, which adds up over a wide prefix.
        background = self.prefix_packets_per_s_per_address * 256 * pl.col("networks")
        return pl.when(_IS_AMPLIFICATION).then(rate).otherwise(pl.max_horizontal(rate, background))

    def get_strength(self, on_prefix: bool) -> pl.Expr:
        """Return the strength of a group that is an address or a prefix."""
        return self._strengths[on_prefix]

    @cached_property
    def _strengths(self) -> tuple[pl.Expr, pl.Expr]:
        """The strength of an address and of a prefix. Building these takes longer than running them on a second."""
        return self._build_strength(False), self._build_strength(True)

    def _build_strength(self, on_prefix: bool) -> pl.Expr:
        """Build a group's strength.

        What could be ordinary service counts only as a surge over the target's own past.
        """
        strength = _RATE / self.compute_needed_rate(on_prefix)
        if on_prefix:  # from a few sources, this is more likely a sweep of the network
            strength = pl.when(_SOURCES < MANY_SOURCES).then(strength / self.few_sources_factor).otherwise(strength)
        else:  # and this a port scan or one talkative server, though it still extends an incident
            scans = _IS_TCP & (pl.col("dst_port_share") < 0.5)
            is_narrow = _FEW & (scans | _IS_AMPLIFICATION | (_VECTOR == vectors.FRAGMENT))
            damped = pl.max_horizontal(strength / self.few_sources_factor, strength.clip(upper_bound=0.5))
            strength = pl.when(is_narrow).then(damped).otherwise(strength)
        surge = _RATE / (self.surge_factor * pl.col("usual_rate")).clip(self.surge_packets_per_s)
        # Logs and exports vary in size, so packets of one size need no more than the vector's rate to be a surge.
        usual = pl.when("was_quiet").then(0).otherwise("usual_rate")
        alike = _RATE / (self.surge_factor * usual).clip(self.get_vector_rate())
        surge = pl.when(_TO_COLLECTOR & _ONE_SIZE).then(alike).otherwise(surge)
        # Scattered datagrams where the address used to get few are a flood, whichever service owns their port.
        datagrams = pl.when("was_quiet").then(0).otherwise("usual_datagrams")
        sudden = _RATE / (self.surge_factor * datagrams).clip(self.get_vector_rate())
        # In samples, the streams of a call that has just begun look scattered too.
        may_be_calls = _IS_SAMPLED & ~_ONE_SIZE & ~(_ONE_PORT & pl.col("dst_port").is_in(_SERVER_PORTS))
        surge = (
            pl.when((_VECTOR == vectors.UDP) & ~may_be_calls).then(pl.max_horizontal(surge, sudden)).otherwise(surge)
        )
        surge = pl.when((_SOURCES >= MANY_SOURCES) & (surge >= 1)).then(surge).otherwise(0)
        is_ordinary = _could_be_ordinary() | (_IS_SAMPLED & _samples_could_be_ordinary())
        return pl.when(pl.col("samples") < _FEWEST_SAMPLES).then(0).when(is_ordinary).then(surge).otherwise(strength)


def _could_be_ordinary() -> pl.Expr:
    port = pl.col("dst_port")
    requests = _ONE_PORT & (_SIZE <= 300) & (_is_request() | (~_ONE_SIZE & (_RATE < 5000)))
    answers = (_VECTOR == vectors.AMPLIFICATION + 53) & (_SIZE < 600) & ~(_ONE_SIZE & (_SIZE >= 400))
    answers |= (_VECTOR == vectors.AMPLIFICATION + 123) & (_SIZE < 100)
    # A small part of what the target receives, or a tunnel with a wrong MTU.
    in_session = port.is_in(vectors.SESSION_PORTS) | pl.col("src_port").is_in(vectors.SESSION_PORTS)
    fragments = (0.1 * pl.col("load") > _RATE) | (_FEW & in_session)
    return (
        pl.when(_VECTOR == vectors.UDP).then(_TO_COLLECTOR | (_ONE_WAY & requests))
        .when(_VECTOR == vectors.UDP_STREAM).then(_TO_COLLECTOR | ~_is_stream_flood())
        .when(_VECTOR == vectors.ACK).then(_ONE_WAY & ~_ONE_SIZE)
        .when(_VECTOR == vectors.FRAGMENT).then(_ONE_WAY & fragments)
        .when(_VECTOR == vectors.OTHER_IP).then(_SOURCES < MANY_SOURCES)
        .otherwise(_ONE_WAY & answers)
    )  # fmt: skip


def _samples_could_be_ordinary() -> pl.Expr:
    """Tell where samples mislead.

    Sampling leaves a packet or two of each call, tunnel or download, which then look like many strangers.
    """
    port, service = pl.col("dst_port"), _VECTOR - vectors.AMPLIFICATION
    to_session = _ONE_PORT & port.is_in(vectors.SESSION_PORTS)
    to_closed_port = _ONE_PORT & (port < 1024) & ~to_session
    is_crowd = (pl.col("samples") / 2).clip(upper_bound=MANY_SOURCES) <= _SOURCES
    is_uniform = _ONE_SIZE & is_crowd
    return (
        pl.when(_VECTOR == vectors.UDP).then(~to_closed_port & (to_session | ~is_uniform))
        .when(_VECTOR.is_in([vectors.ACK, vectors.ODD_TCP, vectors.OTHER_IP])).then(~is_uniform)
        .when(_IS_AMPLIFICATION & service.is_in(vectors.MEDIA_PORTS)).then(True)
        .when(_IS_AMPLIFICATION & service.is_in(vectors.SESSION_PORTS)).then(to_session | ~is_crowd)
        .otherwise(False)
    )  # fmt: skip


def _is_request() -> pl.Expr:
    return pl.col("dst_port").is_in(vectors.REQUEST_PORTS) & (_SIZE <= _LARGEST_QUERY_BYTES)


def _is_stream_flood() -> pl.Expr:
    """Tell a flood from calls, video and tunnels, which are steady one-way streams too."""
    port, streams = pl.col("dst_port"), pl.col("conversations")
    from_session = (pl.col("src_port_share") >= 0.5) & pl.col("src_port").is_in(vectors.SESSION_PORTS)
    in_session = from_session | (_ONE_PORT & port.is_in(vectors.SESSION_PORTS))
    is_request = _is_request() & _ONE_WAY
    has_ports = (port > 0) | (pl.col("src_port") > 0)  # a packet list may show none
    to_closed_port = _ONE_PORT & has_ports & (port < 1024) & ~in_session & ~is_request
    many_alike = (streams >= 10) & _ONE_SIZE & (200 * streams <= _RATE) & ~from_session
    hammering = (2000 * streams <= _RATE) & _ONE_SIZE & (_SIZE < 1200) & ~in_session
    ignored = pl.col("two_way") & ((_SOURCES >= MANY_SOURCES) | ((_RATE >= 5000) & ~in_session))
    return to_closed_port | many_alike | hammering | ignored
