"""The time of a live input: that of its traffic, running on while the traffic is silent."""

import time

import numpy as np

from threatsift._util.arrays import Array

# A time further than this ahead of the latest records' median is a fault until most of them agree with it.
_LONGEST_JUMP_US = 3_600_000_000
_LATEST_RECORDS = 15


class Clock:
    def __init__(self) -> None:
        self._latest = np.empty(0, np.int64)
        self._time_us: int | None = None
        self._set_at = 0.0

    def believed(self, times_us: Array) -> Array:
        """The times of records in their order of arrival, each that jumps ahead of the others replaced by 0."""
        self._latest = np.append(self._latest, times_us[-_LATEST_RECORDS:])[-_LATEST_RECORDS:]
        usual_us = np.quantile(self._latest, 0.5, method="lower")
        return np.where(times_us <= usual_us + _LONGEST_JUMP_US, times_us, 0)

    def set(self, time_us: int) -> None:
        if time_us:
            self._time_us, self._set_at = time_us, time.monotonic()

    @property
    def traffic_us(self) -> int:
        """The time that the traffic last showed, or 0."""
        return self._time_us or 0

    def now_us(self) -> int | None:
        return self._time_us and self._time_us + int((time.monotonic() - self._set_at) * 1e6)
