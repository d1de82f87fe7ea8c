"""Signs as they were graded for the first model folders, which weigh these seventeen and no others.

A weight holds only for the grading that it was fitted on, so such a folder keeps that grading.
"""

import polars as pl

from threatsift.detectors.c2.signs import _HAS_NO_SIZES, _KEEPS_TIME, _NATS_PER_BEAT, _SAME_SIZE, _TINY
from threatsift.detectors.c2.weights import Weights
from threatsift.tables.ramps import log_ramp, ramp

col = pl.col
_NAMES = {
    "check_ins", "retries", "repeats", "heartbeat", "upload", "odd_port", "remote_control_port", "persistence",
    "known_service", "local_server", "shared_server", "large_provider", "file_sharing", "udp", "scheduled", "sweep",
    "failed_lookups",
}  # fmt: skip
_RHYTHM = ramp(col("beats") * _NATS_PER_BEAT, 6, 20) * ramp(col("regularity"), 0.7, 0.92)
_CHANGED_SINCE = {
    # A log without byte counts was refused then, and must not pass as clean now.
    "check_ins": _RHYTHM * pl.when(_HAS_NO_SIZES).then(1).otherwise(_TINY) * (0.4 + 0.6 * _SAME_SIZE),
    "repeats": log_ramp(col("connections"), 25, 100) * _TINY * ramp(col("same_size"), 0.7, 0.95) * (1 - _RHYTHM),
    "persistence": _RHYTHM * log_ramp(col("beats"), 12, 100),
    "known_service": col("is_service"),
    "shared_server": log_ramp(col("users"), 2, 8),
    "large_provider": log_ramp(col("neighbours") + 1, 1, 6),
    "scheduled": _RHYTHM * (1 - log_ramp(col("beats"), 12, 24)) * _KEEPS_TIME,
}


def regrade_as_fitted(graded: pl.DataFrame, weights: Weights) -> pl.DataFrame:
    if weights.weights.keys() != _NAMES:
        return graded
    is_about_host = (col("swept") > 0) | (col("failed_lookups") > 0.5)
    return graded.with_columns(
        pl.when(is_about_host).then(0).otherwise(sign.cast(pl.Float64)).alias(name)
        for name, sign in _CHANGED_SINCE.items()
    )
