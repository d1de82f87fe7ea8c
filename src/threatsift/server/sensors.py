"""When each input was last heard from, so that a dead sensor does not look like a quiet day."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from threatsift.engine.scan.rotation import parse_name, remove_dates
from threatsift.inputs.sources import Source
from threatsift.memory.history.catalog import Heard
from threatsift.records.findings import utc_time

# An input whose records were read this soon after they were written is live, and is missed sooner than a daily scan.
_LIVE_DELAY, _LIVE_PATIENCE, _DAILY_PATIENCE = timedelta(minutes=10), timedelta(hours=2), timedelta(days=2)


@dataclass(frozen=True)
class Sensor:
    """The inputs that are one log over time, with the time of their latest record and of their latest reading."""

    name: str
    format: str | None
    last_record: datetime
    last_read: datetime

    @property
    def is_silent(self) -> bool:
        """Whether more should have come from it by now."""
        is_live = self.last_read - self.last_record < _LIVE_DELAY
        return datetime.now(UTC) - self.last_record > (_LIVE_PATIENCE if is_live else _DAILY_PATIENCE)


def list_sensors(inputs: Mapping[str, Heard]) -> list[Sensor]:
    """Fold rotated files and dated folders into one sensor each, and list the latest first."""
    sensors: dict[str, Sensor] = {}
    for source, heard in sorted(inputs.items(), key=lambda item: -item[1].last_us):
        name = _name_sensor(source, heard.format)
        sensors.setdefault(name, Sensor(name, heard.format, utc_time(heard.last_us), utc_time(heard.read_us)))
    return list(sensors.values())


def _name_sensor(source: str, format: str | None) -> str:
    """Name a file's sensor. Zeek's logs of one folder are all one sensor's."""
    folder, file = re.findall(r"(.*[/!]|)(.*)", source, re.DOTALL)[0]
    if not ("." in file and folder):
        return source
    folder = remove_dates(folder).replace("\0", "*")
    is_zeek = (format or "").startswith("zeek")
    return os.path.normpath(folder) if is_zeek else folder + parse_name(Source(source)).log
