"""What a reader counts as it goes."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

from threatsift.traffic.flow_export.health import ExporterHealth

# A log's statement that nothing happened. A log of nothing else is a complete answer.
NO_TRAFFIC = "interval without traffic"


@dataclass
class ReadCounts:
    """The running count of one input's records."""

    records: int = 0
    skipped: Counter[str] = field(default_factory=Counter)
    # The first thing that should have been readable and was not; it makes the input `partial`.
    damage: str | None = None
    # What had to be assumed, in order. It leaves the input `ok`.
    notes: dict[str, None] = field(default_factory=dict)
    # Of flow export, by the two halves of each sender's address. It is replaced as a whole, never changed.
    exporters: dict[tuple[int, int], ExporterHealth] = field(default_factory=dict)
    # When the file was last written, which gives syslog's times their year. None for a pipe or a followed log.
    written_s: float | None = None
    on_bytes: Callable[[int], None] = lambda count: None

    def skip(self, reason: str, count: int = 1, damage: str | None = None) -> None:
        """Count records that are not judged. With `damage`, they should have been readable."""
        if count:
            self.skipped[reason] += count
            self.damage = self.damage or damage

    def note(self, assumption: str) -> None:
        """Say once what had to be assumed. The input stays `ok`."""
        self.notes[assumption] = None

    def note_damage(self, damage: str) -> None:
        """Make the input `partial` for this reason, unless it has an earlier one."""
        self.damage = self.damage or damage
