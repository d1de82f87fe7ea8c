"""The time of a live input: that of its traffic, running on while the traffic is silent."""

import time

import numpy as np

from threatsift._util.arrays import Array

# A time further than this ahead of the latest records' median is a fault until most of them agree with it.
_LONGEST_JUMP_US = 3_600_000_000
_LATEST_RECORDS = 15


class Clock:
    """Follows the times of the records, and passes over the few that are wrong."""

    def __init__(self) -> None:
        self._latest = np.empty(0, np.int64)
        self._time_us = 0
        self._set_at = 0.0

    def blank_wrong_times(self, times_us: Array) -> Array:
        """Return the times of records in their order of arrival, with 0 for each that jumps ahead of the others."""
        self._latest = np.append(self._latest, times_us[-_LATEST_RECORDS:])[-_LATEST_RECORDS:]
        usual_us = np.quantile(self._latest, 0.5, method="lower")
        return np.where(times_us <= usual_us + _LONGEST_JUMP_US, times_us, 0)

    def set(self, time_us: int) -> None:
        """Set the clock to a time that the traffic shows. A time of 0 is unknown, and changes nothing."""
        if time_us:
            self._time_us, self._set_at = time_us, time.monotonic()

    @property
    def traffic_us(self) -> int:
        """Return the time that the traffic last showed, or 0."""
        return self._time_us

    def read_time_us(self) -> int:
        """Return the traffic's latest time plus what has really passed since, or 0 before any traffic."""
        return self._time_us and self._time_us + int((time.monotonic() - self._set_at) * 1e6)
