"""The signs of a controller, and of innocence, each graded from 0 to 1. A model is a weight for each.

Thirty infections are too few to learn such shapes, so they are set here and only the weights are fitted.
No address, TTL or trait of an operating system enters: only whether a server is on the local network.
"""

import math

import polars as pl

from threatsift.detectors.c2.services import DNS, IS_REMOTE_CONTROL
from threatsift.traffic.packets import TCP

col = pl.col


def _ramp(value: pl.Expr, low: float, high: float) -> pl.Expr:
    return ((value - low) / (high - low)).fill_nan(0).fill_null(0).clip(0, 1)


def _log_ramp(value: pl.Expr, low: float, high: float) -> pl.Expr:
    return _ramp(value.cast(pl.Float64).log(), math.log(low), math.log(high))


_IS_TCP = col("protocol") == TCP
_ODD_TCP = _IS_TCP & ~col("is_web") & ~col("is_service")
_IS_SWEEP, _IS_LOOKUP = col("swept") > 0, col("port") == DNS
# Each beat is evidence against chance, the more so the less it jitters. Random gaps jitter by 0.69.
_NATS_PER_BEAT = (0.69 / (col("jitter_s") / col("interval_s")).clip(0.02)).log()
_RHYTHM = _ramp(col("beats") * _NATS_PER_BEAT, 6, 20) * _ramp(col("regularity"), 0.7, 0.92)
_SMALL = (1 - _log_ramp(col("size"), 2500, 12_000)) * (col("size") > 0).fill_null(False)
_ALIKE = _ramp(col("same_size"), 0.3, 0.8)
_SMALL_PACKETS = 1 - _log_ramp((col("long_sent") + col("long_received")) / col("long_packets"), 300, 800)
_HELD = _ODD_TCP * _log_ramp(col("long_packets"), 15, 60) * (1 - 0.5 * col("long_midway"))
# "No such name" comes with a record of the zone's authority, which makes it longer than a plain answer.
_NEGATIVE_ANSWERS = _ramp(col("size") - 2 * col("request_size"), 40, 60) * _ramp(col("same_size"), 0.35, 0.55)

BEHAVIOURS = {
    "check_ins": _RHYTHM * _SMALL * (0.4 + 0.6 * _ALIKE),
    "retries": _IS_TCP * _log_ramp(col("connections"), 8, 50) * _ramp(col("failed_share"), 0.3, 0.7)
    * (1 - 0.5 * col("is_web")),
    "repeats": _log_ramp(col("connections"), 25, 100) * _SMALL * _ramp(col("same_size"), 0.7, 0.95) * (1 - _RHYTHM),
    "heartbeat": _HELD * _SMALL_PACKETS * _log_ramp(col("longest_s"), 120, 3600),
    # Who opened a connection that was joined midway is a guess, and so is which way is up.
    "upload": _HELD * ~col("long_midway") * _log_ramp(col("longest_s"), 20, 60)
    * _ramp(col("long_sent") / col("long_received").clip(1), 1, 1.5),
}  # fmt: skip
_OF_HOSTS = {
    "sweep": _log_ramp(col("swept"), 10, 40) * (1 - 0.5 * col("is_web")),
    "failed_lookups": _IS_LOOKUP * _NEGATIVE_ANSWERS * _log_ramp(col("count"), 150, 500)
    * _log_ramp(col("connections") / col("recent_s").clip(1), 0.5, 2),
}  # fmt: skip
AGGRAVATING = {
    "odd_port": _ODD_TCP,
    "remote_control_port": IS_REMOTE_CONTROL,
    "persistence": _RHYTHM * _log_ramp(col("beats"), 12, 100),
}
EXCUSING = {
    "known_service": col("is_service"),
    "local_server": col("is_local"),
    "shared_server": _log_ramp(col("users"), 2, 8),
    "large_provider": _log_ramp(col("neighbours") + 1, 1, 6),
    "file_sharing": _log_ramp(col("odd_peers"), 20, 100) * ~col("is_web"),
    "udp": ~_IS_TCP,
    # Schedulers keep to the second, where a program that sleeps drifts. That excuses only a short run.
    "scheduled": _RHYTHM
    * (1 - _log_ramp(col("beats"), 12, 24))
    * (1 - _ramp((col("interval_s") - col("interval_s").round()).abs() + col("jitter_s"), 0.05, 0.15)),
}
# A sweep or a storm of lookups is about the host, so nothing about one server counts for or against it.
_OF_SERVERS = {
    name: pl.when(_IS_SWEEP | (_OF_HOSTS["failed_lookups"] > 0.5)).then(0).otherwise(sign.cast(pl.Float64))
    for name, sign in (BEHAVIOURS | AGGRAVATING | EXCUSING).items()
}
BEHAVIOURS |= _OF_HOSTS
SIGNS = _OF_SERVERS | _OF_HOSTS


def graded(channels: pl.DataFrame) -> pl.DataFrame:
    return channels.lazy().with_columns(**SIGNS).collect()
