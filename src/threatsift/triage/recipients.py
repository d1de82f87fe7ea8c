"""Which alerts a hook is sent, and how often it hears of a flood that goes on."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import timedelta

from threatsift.records.findings import Finding
from threatsift.triage.kinds import FLOOD_KINDS


@dataclass(frozen=True)
class Recipient:
    """A hook, by its name in the outbox."""

    name: str
    # The rates of which a flood must reach one, as `packets_per_s` and `bits_per_s`.
    least_rates: Mapping[str, float] = field(default_factory=dict)
    # In the traffic's time. Without it, the hook hears only that a flood opens and closes.
    update_every: timedelta | None = None

    def wants(self, finding: Finding) -> bool:
        """Say whether the finding is large enough. One that is not measured in these rates always is."""
        peaks = {name: finding.details.get(f"peak_{name}") for name in self.least_rates}
        reached = [peak >= self.least_rates[name] for name, peak in peaks.items() if peak is not None]
        return finding.kind not in FLOOD_KINDS or not reached or any(reached)
