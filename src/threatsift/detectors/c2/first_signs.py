"""Signs as they were graded for the first model folders, which weigh these seventeen and no others.

A weight holds only for the grading that it was fitted on, so such a folder keeps that grading.
"""

import numpy as np

from threatsift.detectors.c2.signs import Signs, regrade_signs
from threatsift.detectors.c2.weights import Weights
from threatsift.tables.columns import Columns
from threatsift.tables.ramps import log_ramp, ramp

_NAMES = {
    "check_ins", "retries", "repeats", "heartbeat", "upload", "odd_port", "remote_control_port", "persistence",
    "known_service", "local_server", "shared_server", "large_provider", "file_sharing", "udp", "scheduled", "sweep",
    "failed_lookups",
}  # fmt: skip
_CHANGED_SINCE: Signs = {
    # A log without byte counts was refused then, and must not pass as clean now.
    "check_ins": lambda c: c.steadiness * np.where(c.has_no_sizes, 1, c.tiny) * (0.4 + 0.6 * c.of_one_size),
    "repeats": lambda c: log_ramp(c.connections, 25, 100) * c.tiny * ramp(c.same_size, 0.7, 0.95) * (1 - c.steadiness),
    "persistence": lambda c: c.steadiness * log_ramp(c.beats, 12, 100),
    "known_service": lambda c: c.is_service,
    "shared_server": lambda c: log_ramp(c.users, 2, 8),
    "large_provider": lambda c: log_ramp(c.neighbours + 1, 1, 6),
    "scheduled": lambda c: c.steadiness * (1 - c.has_many_beats) * c.keeps_time,
}


def regrade_as_fitted(graded: Columns, weights: Weights) -> Columns:
    """Grade the changed signs as they once were, if the weights are those of such a folder."""
    return regrade_signs(graded, _CHANGED_SINCE) if weights.weights.keys() == _NAMES else graded
