"""When the detectors that can wait get their turn to judge a live input."""

import time

from threatsift._util.times import HOUR_US, MINUTE_US

_FEW_ROWS = 50_000


class Turns:
    """The schedule of the detectors that can wait: they judge once a minute.

    A recording can bring hundreds of minutes in a second, however, and judging takes longer the more is held. So with
    large tables a turn also waits for a tenth more rows, an hour of the traffic's time, or half a minute of real time.
    """

    def __init__(self) -> None:
        self.new_rows = 0
        self._last_us, self._last_at = 0, time.monotonic()

    def take(self, time_us: int, held_rows: int) -> bool:
        """Tell whether a turn is due at this time of the traffic, and if so count it as taken."""
        passed_us = abs(time_us - self._last_us)
        is_cheap = held_rows < _FEW_ROWS or 10 * self.new_rows >= held_rows
        is_late = passed_us >= HOUR_US or time.monotonic() - self._last_at >= 30
        if passed_us < MINUTE_US or not (is_cheap or is_late):
            return False
        self.new_rows, self._last_us, self._last_at = 0, time_us, time.monotonic()
        return True
